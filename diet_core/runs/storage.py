"""The run folder. docs/formats.md describes it, and tests/samples keeps one of each version."""

import csv
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError

from diet_core.data.files import StrPath
from diet_core.errors import DietError, first_line
from diet_core.evaluation.predictions import predictions
from diet_core.paths import new_folder
from diet_core.runs.edit_files import read_arrays, read_edit, write_arrays, write_edit
from diet_core.runs.record import (
    Accuracy,
    DamageCheck,
    Outcome,
    PictureRecord,
    Run,
    Scene,
    Start,
    Step,
)
from diet_core.runs.settings import Settings
from diet_core.viewer.report import report_html

FORMAT_VERSION = 1

_START = "start"
_STEP_ARRAYS = ("shot_cosines", "heldout_cosines", "plan", "targets", "busemann")


def save_run(run: Run, folder: StrPath) -> None:
    """Write a finished run to a new folder: all of it, or nothing."""
    with new_folder(Path(folder)) as draft:
        write_record(run, draft)
        _write_predictions(run, draft / "predictions.csv")
        (draft / "report.html").write_text(report_html(run), encoding="utf-8")


def write_record(run: Run, folder: Path) -> None:
    """The files that `load_run` reads. The rest of a run folder follows from them."""
    text = json.dumps(_summary(run), indent=2, ensure_ascii=False, allow_nan=False)
    (folder / "run.json").write_text(text + "\n", encoding="utf-8")
    write_arrays(_arrays(run), folder / "arrays.safetensors")
    write_edit(run.result.edit, run.settings.model, folder)
    if start := run.scene.start:
        (folder / _START).mkdir()
        write_edit(start.edit, run.settings.model, folder / _START)


def load_run(folder: StrPath) -> Run:
    """Open a saved run, from its folder or its run.json. No model is needed."""
    path = _summary_path(folder)
    summary = _read_summary(path)
    with _explaining_damage(path.parent):
        arrays = read_arrays(path.with_name("arrays.safetensors"))
        check = summary["damage_check"]
        outcome = Outcome(
            embeddings=arrays["after"],
            edit=read_edit(path.parent),
            ending=summary["ending"],
            optimiser_steps=summary["steps"],
            train_seconds=summary["seconds"]["train"],
            evaluate_seconds=summary["seconds"]["evaluate"],
            damage_check=DamageCheck(**check) if check else None,
        )
        steps = tuple(_step(entry, arrays) for entry in summary["epochs"])
        return Run(_scene(summary, arrays, path.parent), steps, outcome, arrays.get("latent_map"))


def _read_summary(run: StrPath) -> dict[str, Any]:
    path = _summary_path(run)
    if not path.is_file():
        raise DietError(f"{run} is not a saved run: there is no {path.name}.")
    with _explaining_damage(path):
        summary = json.loads(path.read_bytes())
        if summary["format_version"] > FORMAT_VERSION:
            raise DietError(f"{run} was saved by a newer DIET Lab. Upgrade to open it.")
    return summary


@contextmanager
def _explaining_damage(path: StrPath) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise DietError(f"{path} is damaged: {error} is missing from it.") from error
    except (AttributeError, IndexError, OSError, SafetensorError, TypeError, ValueError) as error:
        raise DietError(f"{path} is damaged or incomplete: {first_line(error)}") from error


def _summary_path(run: StrPath) -> Path:
    return Path(run) if Path(run).is_file() else Path(run, "run.json")


def _summary(run: Run) -> dict[str, Any]:
    scene, outcome = run.scene, run.result
    return {
        "format_version": FORMAT_VERSION,
        "concepts": scene.names[: scene.concepts],
        "retain": scene.names[scene.concepts :],
        "shots": [picture.name for picture in scene.pictures if picture.role == "shot"],
        "settings": scene.settings.model_dump(),
        "metrics": {"before": asdict(run.before), "after": asdict(run.after)},
        "damage_check": outcome.damage_check and asdict(outcome.damage_check),
        "steps": outcome.optimiser_steps,
        "ending": outcome.ending,
        "seconds": {
            "encode": scene.encode_seconds,
            "train": outcome.train_seconds,
            "evaluate": outcome.evaluate_seconds,
        },
        "notices": scene.notices,
        "sources": scene.sources,
        "environment": dict(scene.environment),
        "logit_scale": scene.logit_scale,
        "start": scene.start and _start_entry(scene.start),
        "pictures": list(map(_picture_entry, scene.pictures)),
        "training_pictures": list(map(_picture_entry, scene.training_pictures)),
        "epochs": [
            {
                "epoch": step.epoch,
                "losses": dict(step.losses),
                "learning_rate": step.learning_rate,
                "brakes": step.brakes,
                "accuracy": asdict(step.accuracy),
            }
            for step in run.steps
        ],
    }


def _picture_entry(picture: PictureRecord) -> dict[str, Any]:
    return {key: value for key, value in asdict(picture).items() if key != "thumbnail"}


def _start_entry(start: Start) -> dict[str, Any]:
    settings = start.settings.model_dump()
    return {"concepts": start.concepts, "shots": sorted(start.shots), "settings": settings}


def _start(entry: dict[str, Any], folder: Path) -> Start:
    concepts, shots = tuple(entry["concepts"]), frozenset(entry["shots"])
    return Start(concepts, shots, Settings(**entry["settings"]), read_edit(folder / _START))


def _arrays(run: Run) -> dict[str, np.ndarray]:
    arrays = {
        "names": run.scene.name_embeddings,
        "before": run.scene.embeddings,
        "after": run.result.embeddings,
        "latent_map": run.latent_map,
    }
    for index, picture in enumerate(run.scene.pictures):
        arrays[f"thumbnail.{index}"] = np.frombuffer(picture.thumbnail, np.uint8)
    for step in run.steps:
        arrays |= {f"epoch.{step.epoch}.{name}": getattr(step, name) for name in _STEP_ARRAYS}
    return {name: array for name, array in arrays.items() if array is not None}


def _scene(summary: dict[str, Any], arrays: dict[str, np.ndarray], folder: Path) -> Scene:
    names = (*summary["concepts"], *summary["retain"])
    if (len(names), len(summary["pictures"])) != (len(arrays["names"]), len(arrays["before"])):
        raise ValueError("run.json and arrays.safetensors list different names or pictures.")
    return Scene(
        settings=Settings(**summary["settings"]),
        names=names,
        concepts=len(summary["concepts"]),
        pictures=tuple(
            PictureRecord(**entry, thumbnail=arrays[f"thumbnail.{index}"].tobytes())
            for index, entry in enumerate(summary["pictures"])
        ),
        training_pictures=tuple(
            PictureRecord(**entry, thumbnail=b"") for entry in summary["training_pictures"]
        ),
        name_embeddings=arrays["names"],
        embeddings=arrays["before"],
        logit_scale=summary["logit_scale"],
        accuracy=Accuracy(**summary["metrics"]["before"]),
        notices=tuple(summary["notices"]),
        sources=tuple(summary["sources"]),
        environment=summary["environment"],
        encode_seconds=summary["seconds"]["encode"],
        start=summary["start"] and _start(summary["start"], folder),
    )


def _step(entry: dict[str, Any], arrays: dict[str, np.ndarray]) -> Step:
    own: dict[str, Any] = {
        name: arrays.get(f"epoch.{entry['epoch']}.{name}") for name in _STEP_ARRAYS
    }
    own["accuracy"] = Accuracy(**entry["accuracy"])
    return Step(**entry | own)


def _write_predictions(run: Run, path: Path) -> None:
    # With the mark, Excel reads the file as UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.writer(file)
        table.writerow(
            ["file", "role", "class", "before", "before_probability", "after", "after_probability"]
        )
        for picture, (before, after) in zip(run.scene.pictures, predictions(run), strict=True):
            row = [as_text_cell(picture.name), picture.role]
            row.append(as_text_cell(run.scene.names[picture.label]))
            for guess in (before, after):
                row += [as_text_cell(guess.name), f"{guess.probability:.4f}"]
            table.writerow(row)


def as_text_cell(text: str) -> str:
    """Spreadsheets take a cell that starts with one of these signs for a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
