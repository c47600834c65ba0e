"""Open runs, links, audits and classes that earlier versions saved."""

import hashlib
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from safetensors.numpy import load

from diet_core.io.edit_files import hash_tensor_files
from diet_core.io.schema import ARRAYS_FILE, RunSummary
from diet_core.methods import METHODS
from diet_core.models.backbone import FINGERPRINT_PREFIX, Backbone, raw_bytes
from diet_core.records.metadata import RunMetadata
from diet_core.records.method_registry import LearningRates
from diet_core.records.run import Run
from diet_core.records.settings import Settings
from diet_core.utils.errors import DietError, DietWarning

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
    "diet": LearningRates((6e-3, 6e-3), 9e-4),
    "guarded": LearningRates((0.07, 0.07), 0.07),
    "ga": LearningRates((1e-3, 3e-3), 2e-4),
    "ga-weights": LearningRates((1e-3, 1e-4), 1e-5),
    "ft": LearningRates((3e-3, 3e-3), 1e-5),
    "salun": LearningRates((3e-4, 1e-4), 1e-5),
    "salun-star": LearningRates((1e-4, 1e-4), 1e-5),
    "scissorhands": LearningRates((1e-4, 1e-4), 1e-5),
    "gs-lora": LearningRates((8e-3, 8e-3), 2e-3),
    "gs-lora-star": LearningRates((1e-3, 4e-3), 2e-3),
}
_VERSION_3_SCANNER = [
    f"scanner.{name}" for name in ("concepts", "directions", "offsets", "cone", "is_unknown")
]
# Up to release 0.3, links and classes named a lesson by its place in this order.
_NUMBERED_LESSONS = "matching disk transport first-run breaking audit drawing ball"
LESSONS_BY_OLD_NUMBER = {str(n): name for n, name in enumerate(_NUMBERED_LESSONS.split(), 1)}
_CHANGED_METHODS = ("guarded", "mute", "ga-weights")  # since release 0.2


def remark_on_run(metadata: RunMetadata) -> str:
    """Return what to tell whoever repeats a run, if its method has changed since."""
    release, method = metadata.environment.get("diet_lab", ""), metadata.settings.method
    if release.startswith(("0.1.", "0.2.")) and method in _CHANGED_METHODS:
        return _has_changed(method)
    return _has_changed(method) if release.startswith("0.3.") and method == "mute" else ""


def remark_on_link(version: int, method: str | None) -> str:
    """Return what to tell whoever opens a link, if its method has changed since."""
    # An old run gets recipe="original" filled in but an old link does not, so GS-LoRA differs too.
    changed = (*_CHANGED_METHODS, "gs-lora", "gs-lora-star")
    return _has_changed(method) if version < 3 and method in changed else ""


def migrate(summary: dict[str, Any]) -> dict[str, Any]:
    """Return the summary with the keys of the current version. It keeps its `format_version`."""
    if summary["format_version"] == 1:
        summary = _from_version_1(summary)
    if summary["format_version"] <= 3:
        summary = _from_version_3(summary)
    return summary


def hashes_of(summary: RunSummary, folder: Path) -> Mapping[str, str]:
    """Return the hashes of a run's tensors. Version 1 has none, so only zeros show damage."""
    if summary.format_version > 1:
        return summary.files
    hashes = hash_tensor_files(folder)
    for name in hashes.keys() - {ARRAYS_FILE}:
        for key, array in load((folder / name).read_bytes()).items():
            if array.size and not array.any() and not key.endswith(("lora_B.weight", "centre")):
                raise ValueError(f"{name} holds zeros in place of its values. Copy the run again.")
    return hashes


def migrate_run(run: Run) -> Run:
    """Return the run with a caveat, if version 1 left out what an earlier run trained on."""
    start = run.metadata.start
    if start is None or start.training_images:
        return run
    specs = (METHODS.get(step.settings.method) for step in start.history)
    caveats = tuple(
        f"The pictures that an earlier {spec.title} run trained on were not recorded, and may "
        "be among those that are measured here."
        for spec in specs
        if spec and spec.needs.retain_images
    )
    return replace(run, metadata=replace(run.metadata, start=replace(start, caveats=caveats)))


def current_fingerprint(saved: str, backbone: Backbone) -> str:
    """Return a saved fingerprint in its present form. A mismatch in version 1 only warns."""
    if saved.startswith(FINGERPRINT_PREFIX):
        return saved
    digest = hashlib.sha256(backbone.architecture.encode())
    for parameter in backbone.model.parameters():
        digest.update(raw_bytes(parameter))
    if digest.hexdigest() != saved:
        warnings.warn(
            "The model may not be the one that this run edited: its fingerprint differs. "
            "For a run of format version 1, newer libraries alone can cause that.",
            DietWarning,
            stacklevel=2,
        )
    return backbone.fingerprint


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

    def new_keys(check: str) -> dict[str, Any]:
        # Version 1 has one concept, and keeps no counts from which an interval could be made.
        return {"concept": None if check == "damage" else content["concept"], "interval": None}

    findings = []
    for finding in content["findings"]:
        check = _VERSION_1_CHECKS.get(finding["key"], finding["key"])
        findings.append(finding | new_keys(check) | {"check": check, "applies": True})
    checks = [check | new_keys(check["name"]) for check in content["checks"]]
    return content | {"checks": checks, "findings": findings}


def migrate_class(saved: dict[str, Any]) -> dict[str, Any]:
    """Return a class file's content with the keys of the current version.

    Version 1 numbers the lessons and keeps one break of an entry. Its scores leave search out, so
    they have no `found`, and the server scores such entries again.
    """
    if saved["version"] != 1:
        return saved
    names = LESSONS_BY_OLD_NUMBER
    for student in saved["students"].values():
        student["predictions"] = {names[n]: option for n, option in student["predictions"].items()}
        if entry := student["entry"]:
            entry["breaks"] = list(filter(None, [entry.pop("broken_by")]))
    step, revealed = names.get(saved["step"], saved["step"]), map(names.get, saved["revealed"])
    return saved | {"version": 2, "step": step, "revealed": list(revealed)}


def _has_changed(method: str) -> str:
    return f"{METHODS[method].title} has changed since this was saved, so the figures will differ."


def _from_version_3(summary: dict[str, Any]) -> dict[str, Any]:
    """Rebuild the history as far as it was recorded, and turn a policy into an attachment.

    Up to version 3, `start` held the settings of the one run before. Whether that run went on from
    yet another is known only for a policy, which is always built from the untouched model.
    """
    summary = _with_recipe(summary)
    start, policy = summary.get("start"), summary.get("policy")
    takedowns = policy["takedowns"] if policy else []
    queries = {
        "further_names": {takedown["name"]: takedown["also"] for takedown in takedowns},
        "descriptions": {takedown["name"]: takedown["fitted"] for takedown in takedowns},
        "must_work": policy["must_work"] if policy else [],
    }

    def step(title: str, settings: dict[str, Any], concepts: list[str]) -> dict[str, Any]:
        return {
            "method_title": title,
            "settings": settings,
            "concepts": concepts,
            "queries": queries,
        }

    history, concepts = [], summary["concepts"]
    if start:
        settings = _with_recipe(start)["settings"]
        spec = METHODS.get(settings["method"])
        # `start` leaves out a concept that both runs forgot. Its shots give it away.
        labels = {
            image["label"] for image in summary["pictures"] if image["digest"] in start["shots"]
        }
        earlier = [
            name
            for label, name in enumerate(concepts)
            if name in start["concepts"] or label in labels
        ]
        history.append(step(spec.title if spec else settings["method"], settings, earlier))
        concepts = [name for name in concepts if name not in start["concepts"]]
    history.append(step(summary["method_title"], summary["settings"], concepts))
    summary |= {"history": history, "is_history_complete": bool(policy or not start)}
    if policy:
        texts = {"policy.toml": policy["text"]}
        entry = {"command": "diet build", "arrays": _VERSION_3_SCANNER, "texts": texts}
        summary["attachments"] = {"policy": entry}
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
    defaults = {"epochs": method_defaults.epochs, "rank": getattr(method_defaults, "rank", None)}
    defaults["brake"] = settings.method == "diet"
    rates = _VERSION_1_RATES.get(settings.method)
    defaults["learning_rate"] = rates and rates.at("siglip", settings.depth, settings.brake)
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
