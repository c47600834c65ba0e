"""`diet prepare`."""

import shutil
from concurrent.futures import Future
from unittest.mock import Mock

import pytest

from diet_core import Settings
from diet_core.cli import main
from diet_core.course.recordings import recorded_seed
from diet_core.data.task import breeds_task
from diet_core.deploy import preparing
from diet_core.models.encoder import load_encoder
from diet_core.records.model_names import DEFAULT_MODEL
from diet_core.training.pipeline import train
from diet_core.utils.progress import drain
from diet_core.words.parts_of_speech import get_parts_of_speech


@pytest.mark.parametrize(
    ("offered", "flags", "expected"),
    [
        ("", [], [DEFAULT_MODEL]),
        ("a/one, b/two", [], ["a/one", "b/two"]),
        ("a/one, b/two", ["--model", "c/three"], ["c/three"]),
    ],
)
def test_it_prepares_what_the_page_offers(monkeypatch, capsys, offered, flags, expected):
    def warm(settings, on_stage):
        yield on_stage(settings.model)

    monkeypatch.setattr("diet_core.deploy.preparing.warm_caches", warm)
    monkeypatch.setenv("DIET_MODELS", offered)
    assert main(["prepare", *flags]) == 0
    assert capsys.readouterr().out.splitlines()[2:-1] == expected


def test_the_first_run_and_the_long_word_lists_are_encoded(diet, tiny, tmp_path, monkeypatch):
    model = tmp_path / "model"
    shutil.copytree(tiny(), model)
    monkeypatch.setenv("DIET_CACHE", str(tmp_path))
    (compiled := Future()).set_result(None)
    monkeypatch.setattr("diet_core.deploy.preparing.start_map", Mock(return_value=compiled))
    monkeypatch.setattr("diet_core.cli.console._LOG_SECONDS", 0)
    status, log = diet("prepare", "--model", model)
    assert status == 0
    assert "Encoding pictures: 8 of" in log
    preparing.start_map.assert_called_once()

    phases = []  # the same weights in another folder are loaded anew, as after a restart
    for method in ("diet", "guarded"):
        settings = Settings(model=tiny(), method=method, seed=recorded_seed(), epochs=1)
        drain(train(breeds_task(), settings), phases.append)
    drain(get_parts_of_speech(drain(load_encoder(tiny())), tiny()), phases.append)
    assert {step.phase for step in phases if "Encoding" in step.phase} == {"Encoding names"}
