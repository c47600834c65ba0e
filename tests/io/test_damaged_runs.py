"""A damaged run, a wrong model or a wrong --out ends in one line, and loses nothing."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from diet_core import DietError, load_run, save_run, unlearn
from tests.tiny_models import fine_tune

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "tests" / "samples"


@pytest.fixture
def folder(tiny_run, tmp_path):
    save_run(tiny_run, tmp_path / "run")
    return tmp_path / "run"


@pytest.fixture
def uses(diet, birds, tmp_path):
    """Gives what each command that takes a run's edit makes of it."""

    def of(run):
        yield diet("embed", "--run", run, birds[0], "--out", tmp_path / "x.npy")
        yield diet("export", "--run", run, "--out", tmp_path / "merged")
        yield diet("audit", "--run", run)
        yield diet("unlearn", "--after", run, "--concept", "flag", "--out", tmp_path / "next")

    return of


def zero_values(path, last_bytes=None):
    """Keep the header and the size, as a copy that was cut short can."""
    content = path.read_bytes()
    start = -last_bytes if last_bytes else 8 + int.from_bytes(content[:8], "little")
    path.write_bytes(content[:start].ljust(len(content), b"\0"))


def edit_summary(folder, change):
    summary = json.loads((folder / "run.json").read_bytes())
    change(summary)
    (folder / "run.json").write_text(json.dumps(summary))


@pytest.mark.parametrize("last_bytes", [None, 64])
@pytest.mark.parametrize("name", ["adapter/adapter_model.safetensors", "arrays.safetensors"])
def test_a_zeroed_file_is_refused(folder, uses, name, last_bytes):
    zero_values(folder / name, last_bytes)
    for status, error in uses(folder):
        assert (status, name in error, len(error.splitlines())) == (1, True, 1)


@pytest.mark.parametrize(
    "path",
    [
        path.relative_to(SAMPLES)
        for path in sorted(SAMPLES.rglob("*.safetensors"))
        if path.parent.name != "text_adapter"  # a copy, which is never read
    ],
    ids=Path.as_posix,
)
def test_a_zeroed_file_of_any_kind_and_version_is_refused(tmp_path, path):
    shutil.copytree(SAMPLES / path.parts[0], tmp_path / path.parts[0])
    zero_values(tmp_path / path)
    with pytest.raises(DietError, match=path.name):
        load_run(tmp_path / path.parts[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda summary: summary["pictures"][0].update(label=99), "out of range"),
        (lambda summary: summary["pictures"][-1].update(label=0), "out of range"),
        (lambda summary: summary["pictures"][0].update(label=-1), "label"),
        (lambda summary: summary["pictures"][0].update(role="other"), "role"),
        (lambda summary: summary["pictures"].reverse(), "out of order"),
        (lambda summary: summary["pictures"].pop(), "different names or pictures"),
        (lambda summary: summary.update(environment=None), "environment"),
        (lambda summary: summary["settings"].pop("seed"), "seed is missing"),
        (lambda summary: summary.update(concepts=summary["retain"][:1]), "listed twice"),
        (lambda summary: summary.update(epochs=[]), "epochs"),
        (lambda summary: summary.update(sources=[None]), "sources"),
        (lambda summary: summary["settings"].update(epochs=0), "epochs cannot be"),
    ],
)
def test_a_wrong_value_in_the_summary_is_named(folder, diet, tmp_path, change, message):
    edit_summary(folder, change)
    status, error = diet("repeat", folder, "--out", tmp_path / "again")
    assert (status, "damaged" in error, message in error) == (1, True, True)


def test_no_missing_or_null_key_gives_a_traceback(folder):
    original = (folder / "run.json").read_bytes()
    for key in json.loads(original).keys() - {"start", "damage_check", "trained_parameters"}:
        for change in (lambda s, key=key: s.pop(key), lambda s, key=key: s.update({key: None})):
            (folder / "run.json").write_bytes(original)
            edit_summary(folder, change)
            with pytest.raises(DietError, match="damaged"):
                load_run(folder)


def test_text_files_may_pass_through_windows(folder, tiny_run):
    for path in folder.rglob("*.json"):
        path.write_text(path.read_text("utf-8"), encoding="utf-8-sig", newline="\r\n")
    assert load_run(folder).after == tiny_run.after


@pytest.fixture
def run_of_a_replaced_model(small_task, quick, tiny, tmp_path):
    model = Path(shutil.copytree(tiny(), tmp_path / "model"))
    save_run(unlearn(small_task, quick(model=str(model))), tmp_path / "run")
    fine_tune(model)
    return tmp_path / "run"


def test_a_fine_tuned_sibling_is_refused(run_of_a_replaced_model, uses):
    for status, error in uses(run_of_a_replaced_model):
        assert (status, "not the one that this run edited" in error) == (1, True)


def test_version_1_only_warns_of_another_fingerprint(folder, uses):
    def as_version_1(summary):
        summary["format_version"] = 1
        summary["environment"]["model_fingerprint"] = 64 * "0"

    edit_summary(folder, as_version_1)
    for status, error in uses(folder):
        assert (status, error.count("Warning: The model may not")) == (0, 1)


def test_the_same_weights_pass_with_another_configuration(
    small_task, quick, tiny, birds, diet, tmp_path
):
    model = Path(shutil.copytree(tiny(), tmp_path / "model"))
    save_run(unlearn(small_task, quick(model=str(model))), tmp_path / "run")
    config = json.loads((model / "preprocessor_config.json").read_bytes())
    (model / "preprocessor_config.json").write_text(json.dumps(config | {"new_key": 1}))
    assert diet("embed", "--run", tmp_path / "run", birds[0], "--out", tmp_path / "x") == (0, "")


KILLED_WHILE_SAVING = """
import os, pathlib, sys
from diet_core import load_run, save_run
run = load_run(sys.argv[1])
pathlib.Path.write_text = lambda *_, **__: os.kill(os.getpid(), int(sys.argv[3]))
save_run(run, sys.argv[2])
"""


def save_until_killed(folder, signal_number):
    arguments = [SAMPLES / "run-v1", folder, str(int(signal_number))]
    process = subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, *arguments], cwd=ROOT)
    assert process.returncode == -signal_number


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such signals")
@pytest.mark.slow
def test_sigterm_leaves_no_draft(tmp_path):
    save_until_killed(tmp_path / "run", signal.SIGTERM)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such signals")
@pytest.mark.slow
def test_the_next_save_removes_a_killed_ones_draft(tmp_path, tiny_run):
    save_until_killed(tmp_path / "run", signal.SIGKILL)
    save_run(tiny_run, tmp_path / "run")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
