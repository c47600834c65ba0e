"""scripts/record_runs.py, with a tiny model's runs in place of the real ones."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from diet_core.course import recordings
from diet_core.course.recordings import EXPERIMENTS, FIRST_RUN, recorded_run
from scripts import record_runs


@pytest.mark.parametrize(
    ("retained", "seed"), [([0.97, 0.84, 0.95, 0.91, 0.93], 4), ([0.97, 0.9, 0.9, 0.8, 0.9], 1)]
)
def test_the_typical_run_has_the_median_retained_accuracy(retained, seed):
    runs = [SimpleNamespace(after=SimpleNamespace(retain=accuracy)) for accuracy in retained]
    assert record_runs.typical_run(runs) is runs[seed]


@pytest.fixture
def record(tiny_run, tmp_path, monkeypatch):
    """Runs the script with that seed as the typical one, and returns the runs that it made."""
    made = []

    def run_experiment(name, seed):
        made.append(name)
        settings = tiny_run.settings.changed(seed=seed)
        return replace(tiny_run, metadata=replace(tiny_run.metadata, settings=settings))

    def run(typical, *names):
        made.clear()
        monkeypatch.setattr(record_runs, "typical_run", lambda runs: runs[typical])
        record_runs.main(names)
        return set(made)

    monkeypatch.setattr(recordings, "FOLDER", tmp_path)
    monkeypatch.setattr(recordings, "PLANE_FILE", tmp_path / "plane.json")
    monkeypatch.setattr(record_runs, "run_experiment", run_experiment)
    monkeypatch.setattr(record_runs, "with_latent_map", lambda run: run)
    monkeypatch.setattr(record_runs.plane, "descend", dict)
    monkeypatch.setattr(record_runs, "LESSONS", {})
    monkeypatch.setattr(record_runs, "_AUDITED", ())
    recorded_run.cache_clear()
    yield run
    recorded_run.cache_clear()


def seeds():
    return {recorded_run(name).settings.seed for name in EXPERIMENTS}


def test_recordings_share_the_typical_seed_however_they_are_remade(record):
    assert (record(3), seeds()) == (set(EXPERIMENTS), {3})
    assert (record(1, "mute"), seeds()) == ({"mute"}, {3})
    assert (record(3, FIRST_RUN), seeds()) == ({FIRST_RUN}, {3})
    assert (record(1, FIRST_RUN), seeds()) == (set(EXPERIMENTS), {1})
    assert recordings.live_settings("one-shot").seed == 1


def test_an_unknown_name_is_refused(record, capsys):
    with pytest.raises(SystemExit):
        record(0, "first")
    assert "no recording called first" in capsys.readouterr().err
