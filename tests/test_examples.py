"""The examples, as a researcher meets them: from an installed wheel, outside the checkout."""

import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
PACKAGED = ["app", "assets", "diet_core"]
PROJECT_FILES = ["pyproject.toml", "requirements.txt", "README.md", "LICENSE"]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder that a wheel was installed into. Its dependencies are this environment's."""
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("installed")
    for name in PACKAGED:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in PROJECT_FILES:
        shutil.copy(ROOT / name, source)
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--no-compile"]
    pip = [sys.executable, "-m", "pip", "install", *options, "--target", target, source]
    subprocess.run(pip, check=True)
    return target


@pytest.mark.slow
def test_the_wheel_holds_every_module_and_script(installed):
    for folder, package in (("app", "diet_app"), ("diet_core", "diet_core")):
        sources = (path for path in (ROOT / folder).rglob("*.*") if path.suffix != ".pyc")
        names = [path.relative_to(ROOT / folder) for path in sources]
        assert [name for name in names if not (installed / package / name).exists()] == []


@pytest.mark.slow
def test_the_example_method_is_swept_by_the_installed_command(installed, tiny, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    command = [installed / "bin" / "diet", "bench", "--plugin", "examples/custom_method.py"]
    command += ["--methods", "away,diet", "--variants", "gap=0", "gap=0.5", "--concepts", "bird"]
    command += ["--model", tiny(), "--epochs", "2", "--per-class", "1", "--out", "out"]
    subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(installed)}, check=True
    )
    with open(tmp_path / "out" / "results.csv", newline="") as file:
        rows = [(row["method"], row["gap"], row["error"]) for row in csv.DictReader(file)]
    assert rows == [("away", "0.0", ""), ("away", "0.5", ""), ("diet", "", ""), ("diet", "", "")]
    table = (tmp_path / "out" / "results.md").read_text("utf-8")
    assert re.findall(r"^\| ((?:Away|DIET).*?) \|", table, re.M) == [
        "Away, gap=0",
        "Away, gap=0.5",
        "DIET",
    ]


@pytest.mark.real_model
def test_the_notebook_goes_from_photos_to_an_audit(installed, few_breeds, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(installed))
    monkeypatch.setenv("PHOTOS", str(few_breeds))
    monkeypatch.setenv("CONCEPT", "pug")
    notebook = nbformat.read(ROOT / "examples" / "from_photos_to_audit.ipynb", 4)
    NotebookClient(notebook, resources={"metadata": {"path": ROOT / "examples"}}).execute()
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    printed = " ".join(" ".join(output.get("text", "") for output in outputs).split())
    assert "naming pass" in printed
    assert "probe fail" in printed
    assert "| Away | no |" in printed
