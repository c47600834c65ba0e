"""Pack a run into one file for download, and load such a file again without trusting it."""

import json
import re
import shutil
import tempfile
import zipfile
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from diet_core.api import save_run
from diet_core.data.archives import zip_members
from diet_core.data.limits import MEGABYTE
from diet_core.drawing.sheet import Sheet, report_with_drawings
from diet_core.figures.run_view import run_view
from diet_core.io.edit_files import write_edit, write_text_adapter
from diet_core.io.run_folder import read_run
from diet_core.io.schema import SUMMARY_FILE
from diet_core.records.run import Run
from diet_core.utils.errors import DietError, first_line
from diet_core.utils.scratch import scratch_folder

MOST_RUN_BYTES = 500 * MEGABYTE
_MOST_JSON_BYTES = 10 * MEGABYTE
_MOST_FILES = 32


def run_file(run: Run, kind: str, drawings: Sequence[Sheet] = ()) -> tuple[str, bytes]:
    """Return the name and content of a download: the "report", the "adapter" or the whole run."""
    concept = re.sub(r"\W+", "-", run.metadata.class_names[0]).strip("-")[:40] or "concept"
    if kind == "report":
        return f"diet-{concept}.html", report_with_drawings(run, drawings).encode()
    with tempfile.TemporaryDirectory(dir=scratch_folder()) as scratch:
        folder = Path(scratch, "run")
        folder.mkdir()
        if kind == "adapter":
            write_edit(run.result.edit, run.settings.model, folder)
            write_text_adapter(run.result.edit, run.settings.model, folder)
        else:
            save_run(run, folder)
        content = Path(shutil.make_archive(str(folder), "zip", folder)).read_bytes()
    return f"diet-{concept}{'-adapter' if kind == 'adapter' else ''}.zip", content


def read_run_file(path: Path, name: str, most_bytes: int, models: Collection[str]) -> Run:
    """Load a downloaded run, dropping its source paths. Its model must be one of `models`."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        folder = _unpack(path, name, Path(scratch), most_bytes)
        try:
            run = read_run(folder)
        except DietError as error:
            raise DietError(str(error).replace(str(folder), name)) from error
    if run.settings.model not in models:
        raise DietError(
            f"{name} was made with the model {run.settings.model}. A loaded run needs one of "
            f"these: {', '.join(models)}."
        )
    try:
        json.dumps(run_view(run), allow_nan=False)
    except Exception as error:  # any of its arrays can have the wrong shape
        raise DietError(f"{name} is damaged: its figures cannot be drawn.") from error
    return replace(run, metadata=replace(run.metadata, sources=()))


def _unpack(path: Path, name: str, scratch: Path, most_bytes: int) -> Path:
    """Unpack the run's own files, and return their folder, however deep in the zip it lies."""
    members = [PurePosixPath(member) for _, member in zip_members(path, name)]
    summaries = [member for member in members if member.name == SUMMARY_FILE]
    if len(summaries) != 1:
        raise DietError(
            f"{name} should hold one {SUMMARY_FILE}, and holds {len(summaries)}. Load a file that "
            "was downloaded as “Whole run”."
        )
    with zipfile.ZipFile(path) as archive:
        entries = [
            entry
            for entry in archive.infolist()
            if entry.filename.endswith((".json", ".safetensors"))
            and PurePosixPath(entry.filename).is_relative_to(summaries[0].parent)
        ]
        json_size = sum(entry.file_size for entry in entries if entry.filename.endswith(".json"))
        size = sum(entry.file_size for entry in entries)
        if size > most_bytes or json_size > _MOST_JSON_BYTES or len(entries) > _MOST_FILES:
            raise DietError(
                f"{name} is too large: a run may unpack to {most_bytes // MEGABYTE} MB in "
                f"{_MOST_FILES} files, of which {_MOST_JSON_BYTES // MEGABYTE} MB are JSON."
            )
        try:
            unpacked = [Path(archive.extract(entry, scratch)) for entry in entries]
        except Exception as error:  # each of zip's compression formats has errors of its own
            cause = getattr(error, "strerror", None) or first_line(error)
            raise DietError(f"{name} is damaged: {cause}. Download it again.") from error
    return next(file.parent for file in unpacked if file.name == SUMMARY_FILE)
