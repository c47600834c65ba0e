"""The examples, as a researcher meets them: from an installed wheel, outside the checkout."""

import csv
import inspect
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

from diet_core import load_run

ROOT = Path(__file__).parents[1]
PACKAGED = ["app", "assets", "diet_core"]
PROJECT_FILES = ["pyproject.toml", "requirements.txt", "README.md", "LICENSE"]
# Uncompiled, UMAP's 500 epochs take 20 s for each map. test_latent_map.py runs them all.
BRIEF_UMAP = """
from diet_core.figures import latent_map

def fit_briefly(points, seed):
    import functools, umap
    from diet_core.figures.latent_map import _fit  # in the worker, where it is not replaced
    umap.UMAP = functools.partial(umap.UMAP, n_epochs=20)
    return _fit(points, seed)

latent_map._fit = fit_briefly
"""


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
    command += ["--methods", "learnt-radius,diet", "--sweep", "pace=0,50", "--concepts", "bird"]
    command += [
        "--model",
        tiny(),
        "--epochs",
        "4",
        "--per-class",
        "1",
        "--keep-runs",
        "--out",
        "out",
    ]
    subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(installed)}, check=True
    )
    with open(tmp_path / "out" / "results.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    still, learnt, diet, _ = (load_run(tmp_path / "out" / row["run"]) for row in rows)
    np.testing.assert_allclose(
        still.result.image_embeddings, diet.result.image_embeddings, atol=1e-4
    )
    assert abs(learnt.epoch_logs[-1].losses["radius"] - 0.762) > 0.05
    assert (tmp_path / "out" / "sweep.pdf").read_bytes().startswith(b"%PDF")
    table = (tmp_path / "out" / "compact.md").read_text("utf-8")
    assert re.findall(r"^\| ((?:Learnt|DIET).*?) \|", table, re.M) == [
        "Learnt radius, pace=0",
        "Learnt radius, pace=50",
        "DIET",
    ]


@pytest.fixture
def run_twice(installed, tiny, tmp_path, monkeypatch):
    """Runs a notebook's cells twice in one kernel, and returns the second time's outputs."""
    monkeypatch.setenv("PYTHONPATH", str(installed))
    monkeypatch.setenv("NOTEBOOK_MODEL", tiny())
    monkeypatch.setenv("NOTEBOOK_BREEDS", "pug")

    def run(name, second_time=lambda source: source):
        notebook = nbformat.read(ROOT / "examples" / name, 4)
        cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
        again = [nbformat.v4.new_code_cell(second_time(cell.source)) for cell in cells]
        notebook.cells = [nbformat.v4.new_code_cell(BRIEF_UMAP), *cells, *again]
        NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
        return [json.dumps([cell.outputs for cell in part]) for part in (cells, again)]

    return run


@pytest.mark.slow
def test_the_notebook_of_the_papers(run_twice):
    first, second = run_twice("papers.ipynb")
    assert re.search(r"\| DIET \| [\d.]+ \| 3.5 \| [\d.]+ \| 80.2 \|", second)
    assert (second.count('"image/png"'), "nan |" in second) == (5, False)
    assert (first + second).count("window.dietPlotly =") == 1


@pytest.mark.slow
def test_the_homework_runs_unsolved_and_with_its_solutions(run_twice, tmp_path):
    solutions = runpy.run_path(ROOT / "examples" / "solutions" / "homework.py")

    def solved(source):
        stub = re.fullmatch(r"def (\w+)\(.*\n.*", source)
        return (
            f"from torch import Tensor\n{inspect.getsource(solutions[stub[1]])}" if stub else source
        )

    first, second = run_twice("homework.ipynb", solved)
    assert (first.count("Not written yet"), second.count("Right.")) == (4, 4)
    work = json.loads((tmp_path / "homework.json").read_bytes())
    assert all(work["solved"].values()) and "argmax" in work["code"]["predict"]
    assert "audit" in work["results"]["my run"]
