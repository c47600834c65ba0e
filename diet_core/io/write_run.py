"""Write a run's record: the files that `read_run` opens again."""

import json
from pathlib import Path

import numpy as np

from diet_core.io import schema
from diet_core.io.edit_files import write_edit, write_text_adapter
from diet_core.io.tensor_files import Arrays, hash_tensor_files, write_arrays
from diet_core.records.metadata import EarlierRun
from diet_core.records.run import Run


def write_run(run: Run, folder: Path) -> None:
    """Write run.json, the arrays and the edit into an empty folder."""
    write_arrays(_arrays(run), folder / schema.ARRAYS_FILE)
    write_edit(run.result.edit, run.settings.model, folder)
    if start := run.metadata.start:
        (folder / schema.START_FOLDER).mkdir()
        write_edit(start.edit, run.settings.model, folder / schema.START_FOLDER)
    summary = _summary(run, hash_tensor_files(folder)).model_dump(exclude_defaults=True)
    write_text_adapter(run.result.edit, run.settings.model, folder)  # a copy, which is never read
    if run.policy:  # another copy
        (folder / schema.POLICY_FILE).write_bytes(run.policy.text.encode())
    text = json.dumps(summary, indent=2, ensure_ascii=False, allow_nan=False)
    # The bytes of a path that is not UTF-8 become JSON's escapes, and are read back as they were.
    (folder / schema.SUMMARY_FILE).write_text(
        text + "\n", encoding="utf-8", errors="backslashreplace"
    )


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
        steps=result.optimizer_steps,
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
        start=_start_entry(metadata.start) if metadata.start else None,
        pictures=[schema.ImageEntry(**vars(image)) for image in metadata.images],
        training_pictures=[schema.ImageEntry(**vars(image)) for image in metadata.training_images],
        neighbours=list(result.neighbours),
        sentence_check=result.sentence_check,
        policy=run.policy,
        epochs=[schema.EpochEntry(**vars(log)) for log in run.epoch_logs],
    )


def _start_entry(start: EarlierRun) -> schema.StartEntry:
    return schema.StartEntry(
        concepts=list(start.concepts),
        shots=sorted(start.shots),
        settings=start.settings.flat(),
        training_pictures=sorted(start.training_images),
    )


def _arrays(run: Run) -> Arrays:
    arrays = {
        "names": run.metadata.text_embeddings,
        "names_after": run.result.text_embeddings,
        "before": run.metadata.image_embeddings,
        "after": run.result.image_embeddings,
        "latent_map": run.latent_map,
    }
    if run.scanner:
        arrays |= {f"scanner.{name}": array for name, array in vars(run.scanner).items()}
    for index, image in enumerate(run.metadata.images):
        arrays[f"thumbnail.{index}"] = np.frombuffer(image.thumbnail, np.uint8)
    for log in run.epoch_logs:
        arrays |= {f"epoch.{log.epoch}.{name}": getattr(log, name) for name in schema.EPOCH_ARRAYS}
    return {name: array for name, array in arrays.items() if array is not None}
