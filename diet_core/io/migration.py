"""Bring a run.json or an audit of an earlier format version up to the current one."""

from typing import Any

from diet_core.config.registry import LearningRates
from diet_core.config.settings import Settings
from diet_core.errors import DietError
from diet_core.methods import METHODS
from diet_core.records.metadata import RunMetadata

AUDIT_VERSION = 2

# In an audit of version 1, any other finding has the name of its check.
_VERSION_1_CHECKS = {
    "worded_search": "wordings",
    "neighbours": "damage",
    "rest": "damage",
    "outside": "damage",
}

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
_CHANGED_METHODS = ("guarded", "mute", "ga-weights")  # since release 0.2


def remark_on_run(metadata: RunMetadata) -> str:
    """Return what to tell whoever repeats a run, if its method has changed since."""
    is_earlier = metadata.environment.get("diet_lab", "").startswith(("0.1.", "0.2."))
    method = metadata.settings.method
    return _has_changed(method) if is_earlier and method in _CHANGED_METHODS else ""


def remark_on_link(version: int, method: str | None) -> str:
    """Return what to tell whoever opens a link, if its method has changed since."""
    # Unlike a run, an earlier link is not given its recipe.
    changed = (*_CHANGED_METHODS, "gs-lora", "gs-lora-star")
    return _has_changed(method) if version < 3 and method in changed else ""


def _has_changed(method: str) -> str:
    return f"{METHODS[method].title} has changed since this was saved, so the figures will differ."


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


def migrate_audit(content: dict[str, Any] | list[Any], concept: str) -> dict[str, Any]:
    """Return an audit with the keys of the current version. It keeps its `format_version`.

    A recording of version 1 is a bare list of findings, which are about `concept`.
    """
    if isinstance(content, list):
        content = {"format_version": 1, "concept": concept, "checks": [], "findings": content}
    if content["format_version"] > AUDIT_VERSION:
        raise DietError("This audit was written by a newer DIET Lab. Upgrade to open it.")
    if content["format_version"] != 1:
        return content

    def added(check: str) -> dict[str, Any]:
        # Version 1 has one concept, and keeps no counts from which an interval could be made.
        return {"concept": None if check == "damage" else content["concept"], "interval": None}

    findings = []
    for finding in content["findings"]:
        check = _VERSION_1_CHECKS.get(finding["key"], finding["key"])
        findings.append(finding | added(check) | {"check": check, "applies": True})
    checks = [each | added(each["name"]) for each in content["checks"]]
    return content | {"checks": checks, "findings": findings}
