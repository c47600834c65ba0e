"""Bring a run.json of an earlier format version up to the current one."""

from typing import Any

from diet_core.config.registry import LearningRates
from diet_core.config.settings import Settings
from diet_core.methods import METHODS

# A run of version 1 does not say which settings were given. A value is taken for a default if it
# equals the one of that release.
_VERSION_1_RATES = {
    "diet": LearningRates(6e-3, 6e-3, 9e-4),
    "guarded": LearningRates(0.07, 0.07, 0.07),
    "ga": LearningRates(1e-3, 3e-3, 2e-4),
    "ga-weights": LearningRates(1e-3, 1e-4, 1e-5),
    "ft": LearningRates(3e-3, 3e-3, 1e-5),
    "salun": LearningRates(3e-4, 1e-4, 1e-5),
    "salun-star": LearningRates(1e-4, 1e-4, 1e-5),
    "scissorhands": LearningRates(1e-4, 1e-4, 1e-5),
    "gs-lora": LearningRates(8e-3, 8e-3, 2e-3),
    "gs-lora-star": LearningRates(1e-3, 4e-3, 2e-3),
}


def migrate(summary: dict[str, Any]) -> dict[str, Any]:
    """Return the summary with the keys of the current version. It keeps its `format_version`."""
    if summary["format_version"] == 1:
        summary = _from_version_1(summary)
    summary = _with_recipe(summary)
    if summary.get("start"):
        summary["start"] = _with_recipe(summary["start"])
    return summary


def _with_recipe(run: dict[str, Any]) -> dict[str, Any]:
    """Name the recipe of a run from when GA and GS-LoRA had only the original one."""
    spec = METHODS.get(run["settings"]["method"])
    if not (spec and spec.is_built_in):
        return run
    return run | {"settings": {"recipe": "original"} | run["settings"]}


def _from_version_1(summary: dict[str, Any]) -> dict[str, Any]:
    settings = Settings(**summary["settings"])
    method_defaults = Settings(method=settings.method)
    defaults = method_defaults.model_dump(include={"epochs", "rank"})
    defaults["brake"] = settings.method == "diet"
    rates = _VERSION_1_RATES.get(settings.method)
    defaults["learning_rate"] = rates.at(settings.depth, settings.brake) if rates else None
    given = [
        name
        for name, value in settings.given().items()
        if name not in defaults or value != defaults[name]
    ]
    return summary | {
        "method_title": METHODS[settings.method].title,
        "given_settings": given,
        "files": {},
    }
