"""A setting that the method would ignore is refused, or dropped where nobody just gave it."""

import pytest

from diet_core import DietError, Settings, load_run, unlearn
from diet_core.records.method_registry import METHODS, RUN_SETTINGS, TRAINING_SETTINGS
from diet_core.records.settings import CommonSettings
from diet_core.utils.paths import ROOT


def test_every_common_setting_is_read_by_all_runs_or_by_training():
    assert {*RUN_SETTINGS, *TRAINING_SETTINGS} == CommonSettings.model_fields.keys()


def test_diet_refuses_a_synonym_and_names_the_method_that_takes_it(diet, tiny, tmp_path):
    status, error = diet(
        "unlearn", "--also", "carlin", "--model", tiny(), "--out", tmp_path / "run"
    )
    assert status == 1
    assert "DIET does not read the setting also" in error
    assert error.strip().endswith("reads it: mute.")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("method", "name", "value"),
    [
        ("ga", "lambda_hyp", 30),
        ("guarded", "rank", 8),
        ("mute", "epochs", 3),
        ("mute", "brake", False),
        ("subspace", "learning_rate", 0.01),
    ],
)
def test_a_run_refuses_what_its_method_does_not_read(small_task, quick, method, name, value):
    with pytest.raises(DietError, match=f"does not read the setting {name}"):
        unlearn(small_task, quick(method=method, **{name: value}))


@pytest.mark.parametrize("method", METHODS)
def test_settings_hold_only_what_the_method_reads(method):
    settings = Settings(method=method)
    assert settings.flat().keys() == settings.used().keys()
    assert hasattr(settings, "lambda_hyp") == (method == "diet")


def test_a_new_method_drops_what_it_does_not_read():
    settings = Settings(lambda_hyp=5, rank=8, epochs=3, seed=7)
    assert settings.changed(method="ga").given() == {
        "method": "ga",
        "rank": 8,
        "epochs": 3,
        "seed": 7,
    }
    assert settings.changed(method="mute").given() == {"method": "mute", "seed": 7}


def test_a_value_given_together_with_the_new_method_is_not_dropped_in_silence():
    with pytest.raises(DietError, match="does not read the setting also"):
        Settings().changed(method="ga", also="carlin").require_all_read()


def test_a_stored_run_drops_what_its_method_did_not_read():
    settings = load_run(ROOT / "tests" / "samples" / "run-v3-mute").settings
    settings.require_all_read()  # it was given epochs, and holds every method's defaults
    assert (settings.also, hasattr(settings, "lambda_hyp")) == ("mops", False)


def test_the_settings_in_run_json_make_the_run_again(small_task, quick, summary_of):
    saved = summary_of(unlearn(small_task, quick(method="null-space")))["settings"]
    assert "epochs" not in saved
    assert unlearn(small_task, Settings(**saved)).settings.flat() == saved
