"""Build a policy's edit: Guarded for the concepts that have pictures, and then Mute for all."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from diet_core.data.class_names import join_class_names
from diet_core.data.files import StrPath
from diet_core.data.task import Task, retain_names
from diet_core.models.encoder import load_encoder
from diet_core.models.hardware import best_device, choose_precision, deterministic
from diet_core.records.history import Queries
from diet_core.records.run import Attachment, Run
from diet_core.records.settings import Precision, Settings
from diet_core.takedown.policy import ATTACHMENT, read_policy
from diet_core.takedown.scanner import fit_scanner
from diet_core.training.pipeline import train
from diet_core.utils.progress import Work, drain

_MAX_SHOTS = 256
_SPILL = 0.6  # lowers the scores for related names too. Chosen on the tuning concepts
# Guarded needs some name that a picture can get instead, even if the service has no labels.
_FALLBACK_LABELS = ("animal", "building", "drawing", "food", "person", "plant", "sign", "vehicle")


def build_policy(path: Path) -> Work[Run]:
    """Return the run for a policy, with its scanner. Nothing of an earlier build goes into it."""
    parsed = read_policy(path)
    policy, takedowns = parsed.policy, parsed.policy.takedowns
    queries = Queries(
        {takedown.name: takedown.also for takedown in takedowns},
        {takedown.name: takedown.fitted for takedown in takedowns},
        policy.must_work,
    )
    concepts = {takedown.name: parsed.pictures[takedown.name] for takedown in takedowns}
    task = Task(
        concepts, policy.labels, sources=parsed.sources, notices=parsed.notices, queries=queries
    )
    further_names = [name for takedown in takedowns for name in takedown.also]
    is_int8 = choose_precision("auto", best_device(), parsed.model) == "int8"
    precision: Precision = "int8" if is_int8 else "float32"
    settings = partial(Settings, model=parsed.model, precision=precision, shots=_MAX_SHOTS)

    with deterministic(best_device()):
        if pictured := {name: files for name, files in concepts.items() if files}:
            fallback, _ = retain_names([*concepts, *further_names], _FALLBACK_LABELS)
            first_task = replace(task, concepts=pictured, retain=policy.labels or tuple(fallback))
            guarded = settings(method="guarded", spill=_SPILL)
            first_run = yield from train(first_task, guarded, measure_epochs=False)
            task = task.after(first_run)
        run = yield from train(task, settings(method="mute", also=join_class_names(further_names)))
        encoder = yield from load_encoder(parsed.model, precision)
        scanner = yield from fit_scanner(run, encoder, policy)
    attachment = Attachment(
        "diet build", asdict(policy), scanner.arrays, {"policy.toml": policy.text}
    )
    return replace(run, attachments={ATTACHMENT: attachment})


def build(policy: StrPath) -> Run:
    """Make one edit from a policy's TOML file, as `diet build` does."""
    return drain(build_policy(Path(policy)))
