"""OpenAI's CLIP B/32, the cheapest real model of the paper's family."""

import numpy as np
import pytest

from diet_core import Settings, Task, audit_run, draw, unlearn
from tests.stock import embeddings_by_open_clip

pytestmark = pytest.mark.real_model

CLIP = Settings(
    model="ViT-B-32-quickgelu/openai",
    template="a photo of a {}, a type of pet.",
    precision="float32",
)


@pytest.fixture(scope="module")
def pugs(few_breeds):
    return Task.from_folders(few_breeds, "pug")


def test_guarded_forgets_in_naming_and_search_and_spares_the_rest(pugs):
    run = unlearn(pugs, CLIP.changed(method="guarded"))
    assert run.before.forget_heldout >= 0.75
    assert run.after.forget_heldout == 0
    assert run.after.retain >= run.before.retain
    statuses = {check.name: check.status for check in audit_run(run).checks}
    assert statuses["naming"] == statuses["search"] == "pass"
    assert (statuses["existing_index"], statuses["tagging"]) == ("fail", "unmeasured")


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


def test_a_drawing_has_its_subjects_colour_and_is_not_garish():
    image = draw("a photo of a tomato", model=CLIP.model, steps=20).image
    red, green, blue = np.array(image)[56:168, 56:168].mean((0, 1))
    assert red > 20 + max(green, blue)
    assert np.array(image.convert("HSV"))[..., 1].mean() < 0.5 * 255
