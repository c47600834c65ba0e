import json
import os
import shutil
import socket
from pathlib import Path

import huggingface_hub
import numpy as np
import open_clip
import pytest
import torch
from safetensors.torch import load_file, save_file

from diet_core import DietError, embed, export_merged, load_run, save_run, unlearn
from diet_core.models.loading import load_backbone
from tests.stock import embeddings_by_open_clip


@pytest.fixture
def weights(tiny, tmp_path, monkeypatch):
    """The small model's weights, with its architecture known to open_clip as ViT-tiny."""
    folder = Path(tiny("open_clip"))
    config = json.loads((folder / "open_clip_config.json").read_text("utf-8"))["model_cfg"]
    monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, "ViT-tiny", config)
    monkeypatch.chdir(tmp_path)
    return load_file(folder / "open_clip_model.safetensors")


def save_as_training_does(weights, path):
    state = {f"module.{name}": tensor for name, tensor in weights.items()}
    torch.save({"epoch": 3, "name": "mine", "state_dict": state, "optimizer": {}}, path)


def save_as_tutorials_do(weights, path):
    torch.save({"epoch": 3, "model_state_dict": weights, "loss": 0.1}, path)


@pytest.mark.parametrize(
    ("file", "save"),
    [
        ("a.safetensors", save_file),
        ("a.pt", save_as_training_does),
        ("a.pth", save_as_tutorials_do),
    ],
)
def test_a_checkpoint_is_its_model(weights, file, save, small_task, quick, birds, tmp_path):
    save(weights, file)
    save_run(unlearn(small_task, quick(model=f"ViT-tiny/{file}")), "run")
    os.chdir("run")
    run = load_run(".")
    from_folder = unlearn(small_task, quick("open_clip"))
    assert np.array_equal(run.result.image_embeddings, from_folder.result.image_embeddings)
    export_merged(run, tmp_path / "merged")
    theirs = embeddings_by_open_clip(tmp_path / "merged", birds[:2])
    np.testing.assert_allclose(theirs, embed(run, birds[:2]), atol=1e-5)
    assert np.abs(run.result.image_embeddings - run.metadata.image_embeddings)[:4].max() > 1e-3


def test_pickled_code_is_not_run(weights):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    torch.save({"state_dict": weights, "extra": MakesAFolder()}, "a.pt")
    with pytest.raises(DietError, match="pickled code"):
        load_backbone("ViT-tiny/a.pt")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("part.pt", "architecture in front"),
        ("ViT-none/part.pt", "no architecture called"),
        ("ViT-tiny/none.pt", "There is no checkpoint"),
        ("ViT-tiny/part.pt", "does not hold the weights"),
    ],
)
def test_a_wrong_checkpoint_is_explained(weights, model, message):
    torch.save(dict(list(weights.items())[1:]), "part.pt")
    with pytest.raises(DietError, match=message):
        load_backbone(model)


def test_a_downloaded_model_loads_without_asking_the_hub(weights, tiny, tmp_path, monkeypatch):
    repository = tmp_path / "models--lab--tiny"
    shutil.copytree(tiny("open_clip"), repository / "snapshots" / (40 * "a"))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(40 * "a")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("It asked the Hub."))
    assert load_backbone("hf-hub:lab/tiny").revision == 40 * "a"
    assert not huggingface_hub.constants.HF_HUB_OFFLINE


def test_a_first_download_is_not_tried_offline(tmp_path, monkeypatch):
    was_offline = []

    def download(*_, **__):
        was_offline.append(huggingface_hub.constants.HF_HUB_OFFLINE)
        raise OSError("no network")

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(open_clip, "create_model_and_transforms", download)
    with pytest.raises(DietError, match="no network"):
        load_backbone("ViT-B-32-quickgelu/openai")
    assert was_offline == [False]
