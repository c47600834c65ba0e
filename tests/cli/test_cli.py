import json

import numpy as np
import pytest
from PIL import Image

from diet_core import load_run
from diet_core.cli import main


def diet(*arguments):
    return main(list(map(str, arguments)))


def test_unlearn_repeat_and_embed(birds, tiny, tmp_path, capsys):
    images = tmp_path / "pictures"
    names = tmp_path / "names.txt"
    run = tmp_path / "run"
    images.mkdir()
    for path in birds:
        Image.open(path).save(images / f"{path.stem}.png")
    names.write_text("flag\nRoad_Sign\nbird\n")
    task = ["--forget", images, "--concept", "bird", "--retain", names, "--precision", "float32"]
    assert diet("unlearn", *task, "--model", tiny(), "--epochs", 2, "--no-brake", "--out", run) == 0
    summary = json.loads((run / "run.json").read_bytes())
    assert (summary["retain"], len(summary["shots"]), summary["steps"]) == (
        ["flag", "Road Sign"],
        16,
        2,
    )
    assert summary["metrics"]["after"]["retain"] is None
    assert "is the concept" in capsys.readouterr().err

    moved = images.rename(tmp_path / "moved")
    assert diet("repeat", run / "run.json", "--out", tmp_path / "again") == 1
    assert "--pictures" in capsys.readouterr().err
    assert diet("repeat", run / "run.json", "--pictures", moved, "--out", tmp_path / "again") == 0
    first = load_run(run).result.image_embeddings
    assert np.array_equal(load_run(tmp_path / "again").result.image_embeddings, first)

    shots = [moved / name for name in summary["shots"]]
    assert diet("embed", "--run", run, *shots[::-1], "--out", tmp_path / "x.npy") == 0
    np.testing.assert_allclose(np.load(tmp_path / "x.npy"), first[:16][::-1], atol=1e-5)
    assert np.abs(first - load_run(run).metadata.image_embeddings)[:16].max() > 1e-3


def test_a_run_on_class_folders_repeats(birds, tiny, tmp_path):
    task = ["--images", birds[0].parents[1], "--concept", "Road_Sign", "--model", tiny()]
    assert diet("unlearn", *task, "--depth", 1, "--out", tmp_path / "a") == 0
    assert diet("repeat", tmp_path / "a", "--out", tmp_path / "b") == 0
    first, second = (load_run(tmp_path / name).result.image_embeddings for name in "ab")
    assert np.array_equal(first, second)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--concept", "brid"], "closest names are: bird"),
        (["--epochs", "many"], "epochs cannot be"),
        (["--forget", "x.jpg", "--concept", "a"], "--retain"),
        (["--images", "nowhere", "--concept", "a"], "does not exist"),
        (["--retain", "nothing.txt"], "does not exist"),
        (["--model", "./nowhere"], "no model folder"),
    ],
)
def test_an_error_is_one_line(tmp_path, capsys, flags, message):
    assert diet("unlearn", *flags, "--out", tmp_path / "run") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_the_built_in_photos_can_be_forgotten_and_found_again(tiny, tmp_path, capsys):
    flags = ["--model", tiny(), "--epochs", 1, "--per-class", 1, "--out", tmp_path / "run"]
    assert diet("unlearn", "--collection", "breeds", "--concept", "pug", *flags) == 0
    assert "CC BY-SA 4.0" in capsys.readouterr().out
    metadata = load_run(tmp_path / "run").metadata
    assert (metadata.count("shot"), metadata.count("heldout"), len(metadata.retain)) == (16, 16, 11)
    assert diet("repeat", tmp_path / "run", "--out", tmp_path / "again") == 0
