import json
import shutil

import numpy as np
import pytest

from diet_core import DietError, Settings, Task, unlearn
from diet_core.models.loading import load_backbone
from diet_core.records.model_names import model_family


@pytest.mark.parametrize(
    ("model", "family"),
    [
        ("google/siglip-base-patch16-224", "siglip"),
        ("google/siglip2-base-patch16-224", "siglip2"),
        ("ViT-B-16-SigLIP2/webli", "siglip2"),
        ("ViT-B-16-quickgelu/openai", "clip"),
        ("ViT-B-32-quickgelu/openai", "clip-32"),
        ("openai/clip-vit-base-patch32", "clip-32"),
        ("ViT-B-16/tuned-like-siglip.pt", "clip"),
        ("not a name?\0", "clip"),
    ],
)
def test_a_name_tells_the_family(model, family):
    assert model_family(model) == family


@pytest.mark.parametrize(
    ("kind", "family"), [("siglip", "siglip"), ("clip", "clip"), ("open_clip", "clip")]
)
def test_a_folder_is_known_by_its_configuration(tiny, kind, family):
    assert model_family(tiny(kind)) == family


def test_an_exported_siglip_2_keeps_its_family_under_any_name(tmp_path):
    config = {"model_type": "siglip", "vision_config": {}, "text_config": {"vocab_size": 256000}}
    (tmp_path / "config.json").write_text(json.dumps(config), "utf-8")
    assert model_family(str(tmp_path)) == "siglip2"


def test_a_default_rate_follows_the_model_and_a_given_one_stays():
    clip = "ViT-B-32-quickgelu/openai"
    of_a_finished_run = Settings().resolved()
    assert of_a_finished_run.learning_rate == 6e-3
    assert of_a_finished_run.changed(model=clip).starting_rate == 2e-3
    assert Settings(learning_rate=6e-3).resolved().changed(model=clip).starting_rate == 6e-3
    assert Settings(model=clip, depth="all").starting_rate == 9e-4


@pytest.mark.parametrize("method", ["diet", "guarded", "subspace"])
def test_letter_case_never_changes_a_run(quick, method):
    def embeddings(write):
        task = Task.built_in(write("bird"), [write("road sign"), write("fruit")])
        settings = quick(method=method, template=write("a drawing of a {}."))
        return unlearn(task, settings).result.image_embeddings

    assert np.array_equal(embeddings(str.lower), embeddings(str.title))
    assert np.array_equal(embeddings(str.lower), embeddings(str.upper))


def test_a_folder_without_its_tokenizer_is_refused(tiny, tmp_path):
    shutil.copytree(
        tiny("clip"),
        tmp_path / "model",
        ignore=shutil.ignore_patterns("tokenizer*", "vocab*", "merges*"),
    )
    with pytest.raises(DietError, match="tokenizer's files are missing"):
        load_backbone(str(tmp_path / "model"))


def test_a_folder_of_sentence_transformers_is_its_clip(tiny, tmp_path):
    shutil.copytree(tiny("clip"), tmp_path / "0_CLIPModel")
    assert load_backbone(str(tmp_path)).fingerprint == load_backbone(tiny("clip")).fingerprint
