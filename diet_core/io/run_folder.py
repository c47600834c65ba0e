"""Write a run to a folder, and read one of any released format version, reporting any damage."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError
from safetensors import SafetensorError

from diet_core.data.files import StrPath
from diet_core.io import edit_files, schema
from diet_core.io.edit_files import Arrays, TensorReader, read_edit, write_edit
from diet_core.io.migration import hashes_of, migrate, migrate_run
from diet_core.records.epoch_log import EpochLog
from diet_core.records.history import ConceptEmbeddings, StartingPoint, Step
from diet_core.records.metadata import ImageRecord, RunMetadata
from diet_core.records.run import Attachment, Run, RunResult
from diet_core.records.settings import Settings
from diet_core.utils.errors import DietError, first_line


def write_run(run: Run, folder: Path) -> None:
    """Write run.json, the arrays and the edit into an empty folder."""
    edit_files.write_arrays(_arrays(run), folder / schema.ARRAYS_FILE)
    write_edit(run.result.edit, run.settings.model, folder)
    if start := run.metadata.start:
        (folder / schema.START_FOLDER).mkdir()
        write_edit(start.edit, run.settings.model, folder / schema.START_FOLDER)
    summary = _summary(run, edit_files.hash_tensor_files(folder)).model_dump(exclude_defaults=True)
    # This is a copy for other programs. It is never read back, so it has no hash.
    edit_files.write_text_adapter(run.result.edit, run.settings.model, folder)
    for attachment in run.attachments.values():
        for name, text in attachment.texts.items():
            (folder / name).write_bytes(text.encode())
    text = json.dumps(summary, indent=2, ensure_ascii=False, allow_nan=False)
    # The bytes of a path that is not UTF-8 become JSON's escapes, and are read back as they were.
    (folder / schema.SUMMARY_FILE).write_text(
        text + "\n", encoding="utf-8", errors="backslashreplace"
    )


def read_run(location: StrPath) -> Run:
    """Open a saved run, from its folder or its run.json. No model or plug-in is needed."""
    path = Path(location) if Path(location).is_file() else Path(location, schema.SUMMARY_FILE)
    if not path.is_file():
        raise DietError(f"{location} is not a saved run: there is no {path.name}.")
    with _explain_damage(path):
        content = json.loads(path.read_bytes())
        is_newer = content["format_version"] > schema.FORMAT_VERSION
    if is_newer:
        raise DietError(f"{location} was saved by a newer DIET Lab. Upgrade to open it.")
    with _explain_damage(path):
        summary = schema.RunSummary(**migrate(content))
    with _explain_damage(path.parent):
        tensors = TensorReader(path.parent, hashes_of(summary, path.parent))
        arrays = tensors.read(schema.ARRAYS_FILE)
        _check_arrays(summary, arrays)
        run = Run(
            _metadata(summary, arrays, tensors),
            tuple(_epoch_log(entry, arrays) for entry in summary.epochs),
            _result(summary, arrays, tensors),
            arrays.get("latent_map"),
            _attachments(summary, arrays),
        )
        return migrate_run(run)


def _summary(run: Run, hashes: dict[str, str]) -> schema.RunSummary:
    metadata = run.metadata
    result = run.result
    return schema.RunSummary(
        format_version=schema.FORMAT_VERSION,
        concepts=list(metadata.concepts),
        retain=list(metadata.retain),
        shots=[image.name for image in metadata.images if image.role == "shot"],
        method_title=metadata.method_title,
        settings=run.settings.flat(),
        given_settings=sorted(run.settings.given()),
        metrics=schema.MetricsEntry(before=run.before, after=run.after),
        damage_check=result.damage_check,
        damage_check_names=list(metadata.check_names),
        damage_check_labels=list(metadata.check_labels),
        steps=result.optimizer_steps,
        trained_parameters=result.trained_parameters,
        ending=result.ending,
        seconds=schema.SecondsEntry(
            encode=metadata.encode_seconds,
            train=result.train_seconds,
            evaluate=result.evaluate_seconds,
        ),
        notices=list(metadata.notices),
        sources=list(metadata.sources),
        environment=dict(metadata.environment),
        logit_scale=metadata.logit_scale,
        files=hashes,
        history=list(map(_step_entry, metadata.history)),
        is_history_complete=metadata.is_history_complete,
        start=_start_entry(metadata.start) if metadata.start else None,
        pictures=[schema.ImageEntry(**vars(image)) for image in metadata.images],
        training_pictures=[schema.ImageEntry(**vars(image)) for image in metadata.training_images],
        neighbours=list(result.neighbours),
        sentence_check=result.sentence_check,
        attachments={
            name: schema.AttachmentEntry(
                command=attachment.command,
                arrays=list(attachment.arrays),
                texts=dict(attachment.texts),
            )
            for name, attachment in run.attachments.items()
        },
        epochs=[schema.EpochEntry(**vars(log)) for log in run.epoch_logs],
        **{name: attachment.record for name, attachment in run.attachments.items()},
    )


def _step_entry(step: Step) -> schema.StepEntry:
    return schema.StepEntry(
        method_title=step.method_title,
        settings=step.settings.flat(),
        concepts=list(step.concepts),
        queries=step.queries,
    )


def _start_entry(start: StartingPoint) -> schema.StartEntry:
    return schema.StartEntry(
        concepts=list(start.concepts),
        shots=sorted(start.shots),
        training_pictures=sorted(start.training_images),
        embeddings=list(start.embeddings),
    )


def _arrays(run: Run) -> Arrays:
    arrays = {
        "names": run.metadata.text_embeddings,
        "names_after": run.result.text_embeddings,
        "before": run.metadata.image_embeddings,
        "after": run.result.image_embeddings,
        "latent_map": run.latent_map,
    }
    for attachment in run.attachments.values():
        arrays |= attachment.arrays
    if start := run.metadata.start:
        for index, embeddings in enumerate(start.embeddings.values()):
            arrays |= {f"start.{index}.{side}": array for side, array in vars(embeddings).items()}
    for index, image in enumerate(run.metadata.images):
        arrays[f"thumbnail.{index}"] = np.frombuffer(image.thumbnail, np.uint8)
    for log in run.epoch_logs:
        arrays |= {f"epoch.{log.epoch}.{name}": getattr(log, name) for name in schema.EPOCH_ARRAYS}
    return {name: array for name, array in arrays.items() if array is not None}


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


def _check_arrays(summary: schema.RunSummary, arrays: Arrays) -> None:
    classes = len(summary.concepts) + len(summary.retain)
    images = len(summary.pictures)
    roles = Counter(image.role for image in summary.pictures)
    rows = {"names": classes, "before": images, "after": images}
    rows |= {f"epoch.{entry.epoch}.shot_cosines": roles["shot"] for entry in summary.epochs}
    checked = (name for name in arrays if name.endswith(".check_cosines"))
    rows |= dict.fromkeys(checked, len(summary.damage_check_labels))
    if "names_after" in arrays:
        rows["names_after"] = classes
    if any(len(arrays[name]) != count for name, count in rows.items()):
        raise ValueError(
            f"{schema.SUMMARY_FILE} and {schema.ARRAYS_FILE} list different names or pictures."
        )
    for name in ("names", "before", "after"):
        if not np.allclose(np.linalg.norm(arrays[name], axis=-1), 1, atol=0.05):
            raise ValueError(f"{schema.ARRAYS_FILE} has lost its embeddings. Copy the run again.")


def _metadata(summary: schema.RunSummary, arrays: Arrays, tensors: TensorReader) -> RunMetadata:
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
        start=_starting_point(summary, arrays, tensors),
        queries=summary.history[-1].queries,
        check_names=tuple(summary.damage_check_names),
        check_labels=tuple(summary.damage_check_labels),
        check_accuracy=summary.damage_check.before if summary.damage_check else None,
    )


def _starting_point(
    summary: schema.RunSummary, arrays: Arrays, tensors: TensorReader
) -> StartingPoint | None:
    start = summary.start
    if start is None:
        return None
    return StartingPoint(
        history=tuple(map(_step, summary.history[:-1])),
        concepts=tuple(start.concepts),
        shots=frozenset(start.shots),
        training_images=frozenset(start.training_pictures),
        model_fingerprint=summary.environment["model_fingerprint"],
        edit=read_edit(tensors, f"{schema.START_FOLDER}/"),
        embeddings={
            name: ConceptEmbeddings(arrays[f"start.{index}.before"], arrays[f"start.{index}.after"])
            for index, name in enumerate(start.embeddings)
        },
        is_history_complete=summary.is_history_complete,
    )


def _step(entry: schema.StepEntry) -> Step:
    settings = Settings.from_saved(entry.settings, given=entry.settings)
    return Step(entry.method_title, settings, tuple(entry.concepts), entry.queries)


def _epoch_log(entry: schema.EpochEntry, arrays: Arrays) -> EpochLog:
    logged: dict[str, Any] = {
        name: arrays.get(f"epoch.{entry.epoch}.{name}") for name in schema.EPOCH_ARRAYS
    }
    return EpochLog(**dict(entry), **logged)


def _result(summary: schema.RunSummary, arrays: Arrays, tensors: TensorReader) -> RunResult:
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
        trained_parameters=summary.trained_parameters,
    )


def _attachments(summary: schema.RunSummary, arrays: Arrays) -> dict[str, Attachment]:
    records = summary.model_extra or {}
    return {
        name: Attachment(
            entry.command, records[name], {key: arrays[key] for key in entry.arrays}, entry.texts
        )
        for name, entry in summary.attachments.items()
    }
