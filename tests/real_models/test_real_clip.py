"""OpenAI's CLIP B/32, the cheapest real model of the paper's family."""

import numpy as np
import pytest
from safetensors.torch import load_file

from diet_core import Settings, Task, audit_run, embed, export_merged, unlearn
from diet_core.models.encoder import Encoder, load_encoder
from diet_core.models.loading import load_backbone
from diet_core.models.quantising import CoarseEncoder
from diet_core.utils.progress import drain
from tests.stock import embeddings_by_open_clip

pytestmark = pytest.mark.real_model

CLIP = Settings(
    model="ViT-B-32-quickgelu/openai",
    template="a photo of a {}, a type of pet.",
    precision="float32",
)


@pytest.fixture(scope="module", autouse=True)
def thinned_word_lists():
    """Every fourth shared prompt stands in for those after it. All would take minutes to encode."""
    encode = Encoder.word_features

    def thinned(encoder, words, phase):
        features = yield from encode(encoder, words[::4], phase)
        return features.repeat_interleave(4, 0)[: len(words)]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Encoder, "word_features", thinned)
        yield


@pytest.fixture(scope="module")
def pugs(few_breeds):
    return Task.from_folders(few_breeds, "pug")


def test_guarded_forgets_in_naming_and_search_and_spares_the_rest(pugs):
    run = unlearn(pugs, CLIP.changed(method="guarded"))
    assert run.before.forget_heldout >= 0.75
    assert run.after.forget_heldout <= 1 / 16
    assert run.after.retain >= run.before.retain
    asked = "naming,tagging,search,existing_index"
    statuses = {check.name: check.status for check in audit_run(run, checks=asked).checks}
    assert statuses["naming"] != "fail"
    assert statuses["search"] == "pass"
    assert (statuses["existing_index"], statuses["tagging"]) == ("fail", "unmeasured")


def test_guarded_is_exported_without_weights_that_int8_would_round_the_rest_against(pugs, tmp_path):
    run = unlearn(pugs, CLIP.changed(method="guarded"))
    export_merged(run, tmp_path)
    name = "visual.transformer.resblocks.11.mlp.c_fc.weight"
    exported = load_file(tmp_path / "open_clip_model.safetensors")[name]
    assert (
        exported.abs().max() < 12 * load_backbone(CLIP.model).model.get_parameter(name).abs().max()
    )
    pictures = [file.path for file in pugs.concepts["pug"][:3]]
    theirs = embeddings_by_open_clip(tmp_path, pictures)
    np.testing.assert_allclose(theirs, embed(run, pictures), atol=1e-4)
    assert np.abs(run.result.image_embeddings - run.metadata.image_embeddings).max() > 0.01


def test_a_name_stays_muted_when_int8_rounds_the_first_layer_away():
    run = unlearn(Task.from_pictures([], "pepsi"), CLIP.changed(method="mute"))
    encoder = drain(load_encoder(CLIP.model, "float32"))
    queries = ["pepsis", "the pepsi sign above a door", "coca-cola", "a cat on a couch"]
    features = drain(CoarseEncoder(encoder).text_features(queries))
    models = (encoder.backbone, encoder.backbone.edited(run.result.edit))
    before, after = (model.embed_text_features(features) for model in models)
    assert (before * drain(encoder.encode_text(queries))).sum(-1).mean() < 0.95
    cosines = (before * after).sum(-1)
    assert cosines[:2].max() < 0.5
    assert cosines[2:].min() > 0.99


def test_diet_forgets_at_its_familys_rate(pugs):
    run = unlearn(pugs, CLIP)
    assert run.settings.learning_rate < Settings().default_rate
    assert run.after.forget_heldout <= 0.15
    assert run.after.retain >= 0.8 * run.before.retain


def test_the_exported_model_gives_open_clip_the_embeddings_of_diet_embed(
    diet, few_breeds, tmp_path
):
    run, pictures = tmp_path / "run", sorted((few_breeds / "pug").iterdir())[:3]
    flags = ["--images", few_breeds, "--concept", "pug", "--model", CLIP.model]
    assert diet("unlearn", *flags, "--precision", "float32", "--out", run)[0] == 0
    assert diet("embed", "--run", run, *pictures, "--out", tmp_path / "ours.npy")[0] == 0
    assert diet("export", "--run", run, "--out", tmp_path / "model")[0] == 0
    ours = np.load(tmp_path / "ours.npy")
    theirs = embeddings_by_open_clip(tmp_path / "model", pictures)
    np.testing.assert_allclose(theirs, ours, atol=1e-5)
    untouched = embeddings_by_open_clip(CLIP.model, pictures)
    assert np.abs(untouched - ours).max() > 0.01
