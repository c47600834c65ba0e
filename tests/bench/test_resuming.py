"""A cell is reused only if the same code would make it again, on the same model and images."""

import csv
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.tiny_models import fine_tune

ROOT = Path(__file__).parents[2]
TASK = ["--concepts", "bird", "--epochs", "2", "--per-class", "1"]


def only_row(folder):
    with open(folder / "results.csv", newline="") as file:
        (row,) = csv.DictReader(file)
    return row


def test_another_model_in_the_same_folder(diet, tiny, tmp_path):
    model = Path(shutil.copytree(tiny(), tmp_path / "model"))

    def bench():
        diet("bench", *TASK, "--methods", "ga", "--model", model, "--out", tmp_path / "out")
        return only_row(tmp_path / "out")["train_seconds"]

    first = bench()
    assert bench() == first
    fine_tune(model)
    assert bench() != first


def test_a_damaged_cell_is_made_again(diet, tiny, tmp_path):
    flags = [*TASK, "--methods", "ga", "--model", tiny(), "--out", tmp_path]
    diet("bench", *flags)
    (cell,) = (tmp_path / "cells").iterdir()
    for content in ("{}", "[]", '{"figures'):
        cell.write_text(content)
        assert diet("bench", *flags)[0] == 0
        assert only_row(tmp_path)["retain"]


@pytest.mark.slow
def test_another_version_of_our_code(diet, tiny, tmp_path):
    flags = [*TASK, "--methods", "ga", "--model", tiny(), "--out", str(tmp_path / "out")]
    diet("bench", *flags)
    first = only_row(tmp_path / "out")["train_seconds"]
    shutil.copytree(ROOT / "diet_core", tmp_path / "diet_core")
    (tmp_path / "assets").symlink_to(ROOT / "assets")
    with open(tmp_path / "diet_core" / "methods" / "baselines" / "null_space.py", "a") as source:
        source.write("CHANGED = True\n")
    command = [sys.executable, "-m", "diet_core.cli", "bench", *flags]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert only_row(tmp_path / "out")["train_seconds"] != first


def test_an_edited_plugin_or_a_module_that_it_imports(diet, tiny, registry, tmp_path, monkeypatch):
    import ipykernel  # noqa: F401  (a script that imports it is still no notebook)

    monkeypatch.setattr(sys, "path", list(sys.path))
    plugin, helper = tmp_path / "mine.py", tmp_path / "my_losses.py"
    helper.write_text("SIGN = -1\n")
    example = (ROOT / "tests" / "away_method.py").read_text("utf-8")
    plugin.write_text(f"from my_losses import SIGN\n{example}", "utf-8")

    def bench():
        plugin_flags = ["--plugin", plugin, "--methods", "away", "--model", tiny()]
        assert diet("bench", *TASK, *plugin_flags, "--out", tmp_path / "out")[0] == 0
        return only_row(tmp_path / "out")["train_seconds"]

    seconds = [bench(), bench()]
    for path in (plugin, helper):
        path.write_text(path.read_text("utf-8") + "CHANGED = True\n", "utf-8")
        seconds.append(bench())
    assert seconds[0] == seconds[1]
    assert len(set(seconds)) == 3
