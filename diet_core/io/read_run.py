"""Open a run folder of any released format version, and say so if it is damaged."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError
from safetensors import SafetensorError

from diet_core.config.settings import Settings
from diet_core.data.files import StrPath
from diet_core.errors import DietError, first_line
from diet_core.io.edit_files import read_edit
from diet_core.io.migration import hashes_of, migrate, migrate_run
from diet_core.io.schema import (
    ARRAYS_FILE,
    EPOCH_ARRAYS,
    FORMAT_VERSION,
    START_FOLDER,
    SUMMARY_FILE,
    EpochEntry,
    RunSummary,
)
from diet_core.io.tensor_files import Arrays, TensorReader
from diet_core.records.epoch_log import EpochLog
from diet_core.records.metadata import EarlierRun, ImageRecord, RunMetadata
from diet_core.records.run import Run, RunResult
from diet_core.records.scanner import Scanner


def read_run(location: StrPath) -> Run:
    """Open a saved run, from its folder or its run.json. No model or plug-in is needed."""
    path = Path(location) if Path(location).is_file() else Path(location, SUMMARY_FILE)
    if not path.is_file():
        raise DietError(f"{location} is not a saved run: there is no {path.name}.")
    with _explain_damage(path):
        content = json.loads(path.read_bytes())
        is_newer = content["format_version"] > FORMAT_VERSION
    if is_newer:
        raise DietError(f"{location} was saved by a newer DIET Lab. Upgrade to open it.")
    with _explain_damage(path):
        summary = RunSummary(**migrate(content))
    with _explain_damage(path.parent):
        tensors = TensorReader(path.parent, hashes_of(summary, path.parent))
        arrays = tensors.read(ARRAYS_FILE)
        _check_arrays(summary, arrays)
        run = Run(
            _metadata(summary, arrays, tensors),
            tuple(_epoch_log(entry, arrays) for entry in summary.epochs),
            _result(summary, arrays, tensors),
            arrays.get("latent_map"),
            summary.policy,
            _scanner(arrays) if summary.policy else None,
        )
        return migrate_run(run)


@contextmanager
def _explain_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        reason = problem["msg"].removeprefix("Value error, ").replace("Input", "it")
        raise DietError(f"{path} is damaged: {f'{key}: ' if key else ''}{reason}.") from error
    except KeyError as error:
        raise DietError(f"{path} is damaged: {error} is missing from it.") from error
    except (AttributeError, DietError, OSError, SafetensorError, TypeError, ValueError) as error:
        raise DietError(f"{path} is damaged or incomplete: {first_line(error)}") from error


def _check_arrays(summary: RunSummary, arrays: Arrays) -> None:
    classes = len(summary.concepts) + len(summary.retain)
    images = len(summary.pictures)
    roles = Counter(image.role for image in summary.pictures)
    rows = {"names": classes, "before": images, "after": images}
    rows |= {f"epoch.{entry.epoch}.shot_cosines": roles["shot"] for entry in summary.epochs}
    if "names_after" in arrays:
        rows["names_after"] = classes
    if any(len(arrays[name]) != count for name, count in rows.items()):
        raise ValueError(f"{SUMMARY_FILE} and {ARRAYS_FILE} list different names or pictures.")
    for name in ("names", "before", "after"):
        if not np.allclose(np.linalg.norm(arrays[name], axis=-1), 1, atol=0.05):
            raise ValueError(f"{ARRAYS_FILE} has lost its embeddings. Copy the run again.")


def _metadata(summary: RunSummary, arrays: Arrays, tensors: TensorReader) -> RunMetadata:
    return RunMetadata(
        settings=Settings.from_saved(summary.settings, summary.given_settings),
        method_title=summary.method_title,
        class_names=(*summary.concepts, *summary.retain),
        num_concepts=len(summary.concepts),
        images=tuple(
            ImageRecord(**dict(entry), thumbnail=arrays[f"thumbnail.{index}"].tobytes())
            for index, entry in enumerate(summary.pictures)
        ),
        training_images=tuple(
            ImageRecord(**dict(entry), thumbnail=b"") for entry in summary.training_pictures
        ),
        text_embeddings=arrays["names"],
        image_embeddings=arrays["before"],
        logit_scale=summary.logit_scale,
        accuracy=summary.metrics.before,
        notices=tuple(summary.notices),
        sources=tuple(summary.sources),
        environment=summary.environment,
        encode_seconds=summary.seconds.encode,
        start=_earlier_run(summary, tensors),
    )


def _earlier_run(summary: RunSummary, tensors: TensorReader) -> EarlierRun | None:
    start = summary.start
    if start is None:
        return None
    return EarlierRun(
        concepts=tuple(start.concepts),
        shots=frozenset(start.shots),
        training_images=frozenset(start.training_pictures),
        settings=Settings.from_saved(start.settings, start.settings),
        model_fingerprint=summary.environment["model_fingerprint"],
        edit=read_edit(tensors, f"{START_FOLDER}/"),
    )


def _epoch_log(entry: EpochEntry, arrays: Arrays) -> EpochLog:
    own: dict[str, Any] = {name: arrays.get(f"epoch.{entry.epoch}.{name}") for name in EPOCH_ARRAYS}
    return EpochLog(**dict(entry), **own)


def _result(summary: RunSummary, arrays: Arrays, tensors: TensorReader) -> RunResult:
    edit = read_edit(tensors)
    return RunResult(
        image_embeddings=arrays["after"],
        edit=edit,
        ending=summary.ending,
        optimizer_steps=summary.steps,
        train_seconds=summary.seconds.train,
        evaluate_seconds=summary.seconds.evaluate,
        damage_check=summary.damage_check,
        text_embeddings=arrays["names_after"] if edit.changes_texts else None,
        neighbours=tuple(summary.neighbours),
        sentence_check=summary.sentence_check,
    )


def _scanner(arrays: Arrays) -> Scanner:
    return Scanner(*(arrays[f"scanner.{each.name}"] for each in fields(Scanner)))
