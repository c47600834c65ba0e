"""The functions of the public API that need a model."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch

from diet_core.backbones.backbone import Backbone
from diet_core.backbones.editing import projected
from diet_core.backbones.loading import load_backbone
from diet_core.data.files import PictureFile, StrPath, find_files
from diet_core.data.pictures import open_image
from diet_core.data.task import Task
from diet_core.errors import DietError, explaining_exhausted_memory
from diet_core.paths import new_folder
from diet_core.runs.pipeline import run_events
from diet_core.runs.record import Edit, Run, run_from
from diet_core.runs.settings import Settings

_BATCH_SIZE = 8


def unlearn(task: Task, settings: Settings | None = None) -> Run:
    """Make the model forget the task's concept. The model itself is left untouched."""
    return run_from(run_events(task, settings or Settings()))


def embed(run: Run, paths: StrPath | Iterable[StrPath]) -> np.ndarray:
    """Unit float32 embeddings from the edited model, a row per file, in order.

    A folder or zip gives its files by name. An unreadable file is an error, since
    skipping it would shift the rows.
    """
    files = find_files([paths] if isinstance(paths, str | os.PathLike) else paths)
    if not files:
        raise DietError("There are no pictures to embed.")
    return embed_files(backbone_of(run), run.result.edit, files)


def export_merged(run: Run, folder: StrPath) -> None:
    """Write the whole edited model to a new folder, in its own library's format."""
    if run.result.edit.projection:
        raise DietError(
            f"{run.settings.entry.title} is a projection, which the model cannot hold as weights. "
            "Use diet embed, or apply projection.safetensors by the formula in the docs."
        )
    with new_folder(Path(folder)) as draft:
        backbone = backbone_of(run)
        backbone.save(backbone.merged(run.result.edit), draft)


def backbone_of(run: Run) -> Backbone:
    backbone = load_backbone(run.settings.model)
    edit = run.result.edit
    parameters = dict(backbone.model.named_parameters())
    shapes = {name: (len(up), down.shape[1]) for name, (down, up) in edit.factors.items()}
    shapes |= {name: tensor.shape for name, tensor in edit.tensors.items()}
    fits = all(name in parameters and parameters[name].shape == shapes[name] for name in shapes)
    if not fits or backbone.dimensions != run.scene.name_embeddings.shape[1]:
        raise DietError(f"The model at {run.settings.model} is not the one that this run edited.")
    return backbone


@torch.no_grad()
def embed_files(backbone: Backbone, edit: Edit, files: Sequence[PictureFile]) -> np.ndarray:
    with explaining_exhausted_memory():
        model, rows = backbone.merged(edit), []
        for start in range(0, len(files), _BATCH_SIZE):
            images = map(open_image, files[start : start + _BATCH_SIZE])
            pixels = torch.stack([backbone.preprocess(image) for image in images])
            rows.append(backbone.embed_pixels(model, pixels.to(backbone.device)))
        return projected(torch.cat(rows), edit).cpu().numpy()
