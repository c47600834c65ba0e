"""The public functions, which join the layers below. docs/reference.md describes them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from diet_core.atomic_files import atomic_folder
from diet_core.audit.gathering import AuditPictures
from diet_core.audit.runner import audit
from diet_core.audit.summary import AuditSummary, summarize
from diet_core.bench.grid import Bench, plan_cells
from diet_core.bench.runner import run_and_report
from diet_core.config.model_names import DEFAULT_MODEL
from diet_core.config.settings import Settings
from diet_core.data.class_names import concept_index
from diet_core.data.dataset import built_in_dataset
from diet_core.data.files import StrPath
from diet_core.data.labelling import load_dataset
from diet_core.data.pictures import Pictures, as_picture_list, picture_files
from diet_core.data.task import ClassNames, Task
from diet_core.drawing.request import Drawing, as_drawing, requested_sheet
from diet_core.drawing.settings import DEFAULT_STEPS
from diet_core.errors import DietError
from diet_core.evaluation.embedding import embed_files
from diet_core.io.base_model import load_base_model
from diet_core.io.export import export_model
from diet_core.io.read_run import read_run
from diet_core.io.write_run import write_run
from diet_core.methods.registration import register_method as register_method
from diet_core.progress import drain
from diet_core.records.run import Run
from diet_core.reporting.predictions_table import predictions_csv
from diet_core.reporting.viewer.report import report_html
from diet_core.service.building import build_policy
from diet_core.service.calibration import scanner_of
from diet_core.service.index import batches_of, naming, open_index
from diet_core.service.patching import PatchCounts, Patcher, patch_array
from diet_core.service.rows import pushes_of
from diet_core.service.scanning import Hit, as_scan, scan_batches, scan_shard
from diet_core.service.searching import audit_index
from diet_core.training.pipeline import train
from diet_core.words.word_subspace import WordSubspace, fit_word_subspace


def unlearn(task: Task, settings: Settings | None = None) -> Run:
    """Make the model forget the task's concept. The model itself is left untouched."""
    _require(task, Task, "Task.from_folders(…)")
    return drain(train(task, _settings_or_default(settings)))


def save_run(run: Run, folder: StrPath) -> None:
    """Write a finished run, with its report, to a new folder: all of it, or nothing."""
    _require(run, Run, "unlearn(task)")
    with atomic_folder(Path(folder)) as draft:
        write_run(run, draft)
        # With the byte order mark, Excel reads the file as UTF-8.
        (draft / "predictions.csv").write_bytes(predictions_csv(run).encode("utf-8-sig"))
        (draft / "report.html").write_text(report_html(run), encoding="utf-8")


def load_run(folder: StrPath) -> Run:
    """Open a saved run, from its folder or its run.json. No model or plug-in is needed."""
    return read_run(folder)


def embed(run: Run, paths: Pictures) -> np.ndarray:
    """Return unit float32 embeddings from the edited model, a row per file, in order.

    A folder or archive gives its pictures by name. An unreadable picture is an error, since
    skipping it would shift the rows.
    """
    _require(run, Run, "load_run(folder)")
    files = [file for file in picture_files(as_picture_list(paths)) if file.is_picture]
    if not files:
        raise DietError("There are no pictures to embed.")
    return embed_files(load_base_model(run), run.result.edit, files)


def export_merged(run: Run, folder: StrPath) -> None:
    """Write the whole edited model to a new folder, in its own library's format."""
    _require(run, Run, "load_run(folder)")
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
    _require(run, Run, "load_run(folder)")
    label = concept_index(run.metadata.concepts, concept)
    others = None if outside is None else load_dataset(outside)
    found = AuditPictures.of_saved_run(run, label, as_picture_list(pictures), others)
    asked = (found, label, _as_list(wordings), _as_list(checks))
    work = audit(run, *asked) if index is None else audit_index(run, Path(index), *asked)
    return summarize(drain(work))


def build(policy: StrPath) -> Run:
    """Make one edit from a policy's TOML file, as `diet build` does."""
    return drain(build_policy(Path(policy)))


def scan(run: Run, index: StrPath | np.ndarray) -> list[Hit]:
    """Return the lines of `diet scan`, for a stored index or for embeddings in memory."""
    _require(run, Run, "load_run(folder)")
    scanner = drain(scanner_of(run))
    if isinstance(index, np.ndarray):
        with naming("The array"):
            parts = [drain(scan_batches(scanner, batches_of(index), 0, len(index)))]
    else:
        opened = open_index(Path(index))
        parts = [drain(scan_shard(scanner, opened, *each)) for each in opened.numbered_shards()]
    return list(as_scan(run.metadata.concepts, parts))


def patch(
    run: Run,
    index: StrPath | np.ndarray,
    out: StrPath | None = None,
    *,
    changed_only: bool = False,
    force: bool = False,
) -> np.ndarray | PatchCounts:
    """Return a patched copy of an array. A stored index is written to `out`, as by `diet patch`."""
    _require(run, Run, "load_run(folder)")
    pushes, scanner = pushes_of(run), drain(scanner_of(run))
    if isinstance(index, np.ndarray) and out is None and not changed_only:
        return patch_array(scanner, pushes, index)
    if isinstance(index, np.ndarray) or out is None:
        raise DietError("Give either an array alone, or an index's path and a path to write to.")
    patcher = Patcher(scanner, pushes, open_index(Path(index)))
    return drain(patcher.write(Path(out), changed_only=changed_only, force=force))


def run_bench(
    out: StrPath,
    *,
    images: StrPath | None = None,
    concepts: str | Iterable[str] = (),
    methods: str | Iterable[str] = (),
    variants: str | Iterable[str] = (),
    seeds: Iterable[int] = (),
    retain: ClassNames | None = None,
    settings: Settings | None = None,
    audit: bool = False,
    outside: StrPath | None = None,
    class_names: StrPath | None = None,
) -> list[dict[str, Any]]:
    """Run concepts × methods × variants × seeds as `diet bench` does, and return the CSV's rows."""
    cells = plan_cells(
        built_in_dataset() if images is None else load_dataset(images, class_names),
        _settings_or_default(settings).given(),
        concepts=_as_list(concepts),
        methods=_as_list(methods),
        variants=_as_list(variants),
        seeds=seeds,
        retain=retain,
    )
    bench = Bench(cells, audit, None if outside is None else load_dataset(outside))
    return drain(run_and_report(bench, Path(out)))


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
    checked = Settings(model=model, contrast=contrast, space=space)
    work = fit_word_subspace(
        words, directions, checked.contrast, checked.space, checked.model, all_words
    )
    return drain(work)


def draw(
    text: str | None = None,
    *,
    run: Run | None = None,
    remove: str | Iterable[str] | None = None,
    model: StrPath | None = None,
    seed: int = 0,
    steps: int = DEFAULT_STEPS,
) -> Drawing:
    """Draw a text with the model itself, or a run's concept before the run and after it."""
    if text is not None:
        _require(text, str, '"a lighthouse"')
    if run is not None:
        _require(run, Run, "load_run(folder)")
    if not isinstance(remove, str | None):
        _require(remove, Iterable, '"noun" or a list of phrases')
        remove = _as_list(remove)
    return as_drawing(drain(requested_sheet(text, run, remove, model, seed, steps)))


def _as_list(texts: str | Iterable[str]) -> list[str]:
    listed = [texts] if isinstance(texts, str) else list(texts)
    for text in listed:
        _require(text, str, '"bird" or "shots=4"')
    return listed


def _settings_or_default(settings: Settings | None) -> Settings:
    settings = settings or Settings()
    _require(settings, Settings, "Settings(seed=1)")
    return settings


def _require(value: object, wanted: type, example: str) -> None:
    if not isinstance(value, wanted):
        raise DietError(
            f"A {wanted.__name__} is needed, such as {example}, and not a {type(value).__name__}."
        )
