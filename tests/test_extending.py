"""A method and a check each take one new file, as docs/contributing.md says."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from diet_core.utils.paths import ROOT

# It needs no shots but an untouched model, encodes texts of its own, and has a hyperparameter.
METHOD = """
from diet_core.records.method_registry import Hyperparameters, Needs, hyperparameter
from diet_core.geometry.subspace import Subspace
from diet_core.methods.base import ClosedFormMethod
from diet_core.methods.registration import register_method


class WordedHyperparameters(Hyperparameters):
    wording: str = hyperparameter("{}", "The prompt to remove.", always_visible=True)


@register_method("worded", hyperparameters=WordedHyperparameters)
class Worded(ClosedFormMethod):
    needs = Needs(shots=False, names_to_keep=False, untouched_model=True)

    @classmethod
    def gather(cls, texts):
        return texts.in_templates([0], [texts.hyperparameters.wording])

    def subspace(self, inputs):
        (text,) = inputs.gathered
        return Subspace(text.T, 0 * text[0])
"""
SCRIPT = """
import sys
from app.server import build
from diet_core.cli import main

task = ["--method", "worded", "--wording", "my {}", "--concept", "bird", "--model", sys.argv[1]]
assert main(["unlearn", *task, "--forget", "assets/collection/bird", "--out", "run"]) == 0
assert main(["audit", "--run", "run", "--checks", "runner_up", "--out", "audit.json"]) == 0
print(build().get_config_file())
"""


@pytest.mark.slow
def test_the_command_the_json_and_the_page_follow_from_the_files(tiny, tmp_path):
    for package in ("app", "diet_core"):
        shutil.copytree(ROOT / package, tmp_path / package)
    (tmp_path / "assets").symlink_to(ROOT / "assets")
    manual = (ROOT / "docs" / "contributing.md").read_text("utf-8")
    path, check = re.search(r"`(diet_core/audit/\S+)`.*?```python(.*?)```", manual, re.S).groups()
    (tmp_path / path).write_text(check, "utf-8")
    (tmp_path / "diet_core" / "methods" / "worded.py").write_text(METHOD, "utf-8")

    page = subprocess.check_output([sys.executable, "-c", SCRIPT, tiny()], cwd=tmp_path, text=True)
    run = json.loads((tmp_path / "run" / "run.json").read_bytes())
    assert (run["settings"]["wording"], len(run["retain"]) > 1) == ("my {}", True)
    (entry,) = json.loads((tmp_path / "audit.json").read_bytes())["checks"]
    assert (entry["name"], entry["concept"], entry["threshold"]) == ("runner_up", "bird", 0.05)
    for shown in ("('worded', 'worded')", "'elem_id': 'wording'", "'runner_up')"):
        assert shown in page


def test_the_manuals_diet_plus_one_term_gives_a_figure_and_a_table(
    registry, tiny, tmp_path, monkeypatch, capsys
):
    manual = (ROOT / "docs" / "contributing.md").read_text("utf-8")
    cell = manual.partition("## DIET plus one term")[2].split("```")[1].removeprefix("python")
    small = f"Settings(model={tiny()!r}, epochs=1, per_class=1"
    cell = cell.replace("Settings(", f"{small}, ").replace("**grid", f"settings={small}), **grid")
    monkeypatch.chdir(tmp_path)
    exec(cell, {"__name__": __name__})
    assert "naming" in capsys.readouterr().out
    assert (tmp_path / "runs/hide/sweep.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "runs/hide/compact.tex").read_text("ascii").count("hide, weight=") == 3
