"""The core's public functions. docs/reference.md describes them."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from diet_core.audit.pictures import AuditPictures
from diet_core.audit.runner import audit
from diet_core.audit.summary import AuditSummary, summarize
from diet_core.data.class_names import concept_index
from diet_core.data.files import StrPath
from diet_core.data.images import Pictures, as_picture_list, picture_files
from diet_core.data.labelling import load_dataset
from diet_core.data.task import Task
from diet_core.figures.report import predictions_csv, report_html
from diet_core.io.edited_model import embed_files, embed_texts, export_model, load_base_model
from diet_core.io.run_folder import read_run, write_run
from diet_core.models.backbone import Backbone
from diet_core.models.loading import load_backbone
from diet_core.records.edit import Edit
from diet_core.records.model_names import DEFAULT_MODEL
from diet_core.records.run import Run
from diet_core.records.settings import Settings
from diet_core.training.pipeline import train
from diet_core.utils.atomic_files import atomic_folder
from diet_core.utils.errors import DietError, as_text_list, require_type
from diet_core.utils.progress import drain
from diet_core.words.subspaces import WordSubspace, fit_word_subspace


def unlearn(task: Task, settings: Settings | None = None) -> Run:
    """Make the model forget the task's concept. The model itself is left untouched."""
    require_type(task, Task, "Task.from_folders(…)")
    settings = settings or Settings()
    require_type(settings, Settings, "Settings(seed=1)")
    return drain(train(task, settings))


def save_run(run: Run, folder: StrPath) -> None:
    """Write a finished run, with its report, to a new folder: all of it, or nothing."""
    require_type(run, Run, "unlearn(task)")
    with atomic_folder(Path(folder)) as draft:
        write_run(run, draft)
        # With the byte order mark, Excel reads the file as UTF-8.
        (draft / "predictions.csv").write_bytes(predictions_csv(run).encode("utf-8-sig"))
        (draft / "report.html").write_text(report_html(run), encoding="utf-8")


def load_run(folder: StrPath) -> Run:
    """Open a saved run, from its folder or its run.json. No model or plug-in is needed."""
    return read_run(folder)


def embed(run: Run | None, paths: Pictures, *, model: StrPath | None = None) -> np.ndarray:
    """Return unit float32 embeddings from the edited model, a row per file, in order.

    A folder or archive gives its pictures by name. An unreadable picture is an error, since
    skipping it would shift the rows. Without a run, the untouched `model` embeds them.
    """
    files = [file for file in picture_files(as_picture_list(paths)) if file.is_picture]
    if not files:
        raise DietError("There are no pictures to embed.")
    return embed_files(*_model_and_edit(run, model), files)


def embed_text(
    run: Run | None, texts: str | Iterable[str], *, model: StrPath | None = None
) -> np.ndarray:
    """Return unit float32 embeddings, a row per text. No prompt template is added."""
    if not (listed := as_text_list(texts)):
        raise DietError("There are no texts to embed.")
    return embed_texts(*_model_and_edit(run, model), listed)


def export_merged(run: Run, folder: StrPath) -> None:
    """Write the whole edited model to a new folder, in its own library's format."""
    require_type(run, Run, "load_run(folder)")
    export_model(run, Path(folder))


def audit_run(
    run: Run,
    *,
    concept: str | None = None,
    wordings: str | Iterable[str] = (),
    pictures: Pictures = (),
    outside: StrPath | None = None,
    checks: str | Iterable[str] = (),
    index: StrPath | None = None,
) -> AuditSummary:
    """Check whether a run's concepts are gone and the rest is unharmed, as `diet audit` does."""
    require_type(run, Run, "load_run(folder)")
    label = concept_index(run.metadata.concepts, concept)
    others = None if outside is None else load_dataset(outside)
    found = AuditPictures.of_saved_run(run, label, as_picture_list(pictures), others)
    asked = (found, label, as_text_list(wordings), as_text_list(checks))
    if index is None:
        return summarize(drain(audit(run, *asked)))
    # Imported here, so that everything else in the core works without the takedown package.
    from diet_core.takedown.searching import audit_index

    return summarize(drain(audit_index(run, *asked, path=index)))


def word_subspace(
    words: str | Iterable[str],
    directions: int,
    *,
    contrast: float = 0.5,
    space: str = "tangent",
    model: str = DEFAULT_MODEL,
    all_words: bool = False,
) -> WordSubspace:
    """Fit the subspace of a part of speech, of a ready-made theme, or of a list of phrases."""
    checked = Settings(method="subspace", model=model, contrast=contrast, space=space)
    work = fit_word_subspace(
        words, directions, checked.contrast, checked.space, checked.model, all_words
    )
    return drain(work)


def _model_and_edit(run: Run | None, model: StrPath | None) -> tuple[Backbone, Edit]:
    if run is None:
        return load_backbone(str(model or DEFAULT_MODEL)), Edit()
    require_type(run, Run, "load_run(folder)")
    if model is not None:
        raise DietError("A run has its own model. Leave out model, or give None for the run.")
    return load_base_model(run), run.result.edit
