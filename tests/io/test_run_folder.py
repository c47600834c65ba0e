import csv
import json
import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest

from diet_core import DietError, load_run, save_run
from diet_core.figures.run_view import run_view
from diet_core.io.schema import FORMAT_VERSION
from diet_core.methods import METHODS

SAMPLES = Path(__file__).parents[1] / "samples"


def settings_read(entry):
    reads = METHODS[entry["settings"]["method"]].reads
    return {name: value for name, value in entry["settings"].items() if reads(name)}


def test_a_saved_run_redraws_the_same(tiny_run, tmp_path):
    save_run(tiny_run, tmp_path / "run")
    assert run_view(load_run(tmp_path / "run")) == run_view(tiny_run)


@pytest.mark.parametrize(
    ("version", "kind"),
    [
        *product(range(1, FORMAT_VERSION + 1), ["", "-after", "-projection", "-weights"]),
        *product(range(2, FORMAT_VERSION + 1), ["-mute", "-guarded-mute"]),
        (2, "-leace"),
    ],
)
def test_every_released_format_opens_whole(version, kind, tmp_path):
    sample = SAMPLES / f"run-v{version}{kind}"
    run, old = load_run(sample), json.loads((sample / "run.json").read_bytes())
    save_run(run, tmp_path / "again")
    new = json.loads((tmp_path / "again" / "run.json").read_bytes())
    assert old["format_version"] == version
    spec = METHODS[old["settings"]["method"]]
    assert settings_read(old).items() <= new["settings"].items()
    if "given_settings" in old:
        assert list(filter(spec.reads, old["given_settings"])) == new["given_settings"]
    unchanged = old.keys() - {"format_version", "settings", "given_settings", "start"}
    assert all(new[key] == old[key] for key in unchanged)
    if start := old["start"]:
        assert all(new["start"][key] == start[key] for key in start.keys() - {"settings"})
    if start and version < 4:
        assert settings_read(start).items() <= new["history"][0]["settings"].items()
    assert new["is_history_complete"] == (version == 4 or not start)
    for path in sample.rglob("*.safetensors"):
        assert (tmp_path / "again" / path.relative_to(sample)).read_bytes() == path.read_bytes()


def test_a_version_1_runs_defaults_are_told_from_what_was_given():
    settings = load_run(SAMPLES / "run-v1").settings
    assert settings.changed(seed=1).learning_rate == settings.learning_rate
    changed = settings.changed(method="gs-lora")
    assert (changed.rank, changed.learning_rate, changed.epochs) == (2, None, settings.epochs)


def test_a_run_from_before_the_recipes_has_the_original_one():
    first = load_run(SAMPLES / "run-v2-after").metadata.history[0]
    assert (first.settings.method, first.settings.recipe) == ("gs-lora", "original")


def test_a_version_1_baseline_does_not_switch_off_diets_brake():
    settings = load_run(SAMPLES / "run-v1-weights").settings
    assert not settings.brake
    assert settings.changed(method="diet").brake


def test_an_attachment_cannot_write_outside_the_folder(tmp_path):
    folder = Path(shutil.copytree(SAMPLES / "run-v4-policy", tmp_path / "run"))
    summary = json.loads((folder / "run.json").read_bytes())
    summary["attachments"]["policy"]["texts"] = {"../policy.toml": ""}
    (folder / "run.json").write_text(json.dumps(summary))
    with pytest.raises(DietError, match="damaged"):
        load_run(folder)


def test_saving_never_overwrites_or_leaves_half(tiny_run, tmp_path, monkeypatch):
    save_run(tiny_run, tmp_path / "run")
    with pytest.raises(DietError, match="already exists"):
        save_run(tiny_run, tmp_path / "run")

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("diet_core.api.report_html", full_disk)
    with pytest.raises(DietError, match="No space left"):
        save_run(tiny_run, tmp_path / "other")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("run.json", '{"format_version": 99}', "newer DIET Lab"),
        ("run.json", '{"format_version": 1', "damaged"),
        ("run.json", "[]", "damaged"),
        ("arrays.safetensors", "", "damaged"),
    ],
)
def test_a_bad_run_is_explained(tiny_run, tmp_path, name, content, message):
    save_run(tiny_run, tmp_path)
    (tmp_path / name).write_text(content)
    with pytest.raises(DietError, match=message):
        load_run(tmp_path)


def test_names_stay_text_in_the_csv_and_the_report(tiny_run, tmp_path):
    names = ("=1+1", "</script><b>x", "犬", "a,b")
    save_run(replace(tiny_run, metadata=replace(tiny_run.metadata, class_names=names)), tmp_path)
    with (tmp_path / "predictions.csv").open(encoding="utf-8-sig") as file:
        assert {row["class"] for row in csv.DictReader(file)} == {"'=1+1", *names[1:]}
    assert "</script><b>" not in (tmp_path / "report.html").read_text("utf-8")
    assert load_run(tmp_path).metadata.class_names == names
