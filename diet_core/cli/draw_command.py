"""`diet draw`."""

from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from diet_core.api import load_run
from diet_core.atomic_files import write_atomically
from diet_core.cli.console import with_progress
from diet_core.cli.output_files import require_replaceable, require_writable_place
from diet_core.draw_request import as_drawing, requested_sheet
from diet_core.errors import DietError
from diet_core.records.run import Run
from diet_core.reporting.drawing_files import SOFTWARE, npy_bytes, png_bytes
from diet_core.reporting.viewer.report import html_signature, report_html, report_title


def draw_command(arguments: Namespace) -> None:
    out, embedding_file = arguments.out, arguments.embedding
    run = load_run(arguments.run) if arguments.run else None
    report_of = run if out.suffix.lower() == ".html" else None
    _require_outputs(out, embedding_file, report_of)

    choices = (arguments.remove, arguments.model, arguments.seed, arguments.steps)
    sheet = with_progress(requested_sheet(arguments.text, run, *choices))
    drawing = as_drawing(sheet)
    content = report_html(report_of, [sheet]) if report_of else png_bytes(drawing.image, sheet)
    write_atomically(out, content)
    print(drawing.verdict or f"{sheet.title}: {sheet.panels[0].label.lower()}.")
    print(f"{sheet.origin}\nWrote {out}")
    if embedding_file:
        write_atomically(embedding_file, npy_bytes(drawing.embedding))
        print(f"Wrote the text embedding, {len(drawing.embedding)} numbers, to {embedding_file}")


def _require_outputs(out: Path, embedding_file: Path | None, report_of: Run | None) -> None:
    if report_of:
        require_replaceable(out, html_signature(report_title(report_of)), "this run's report")
    elif out.suffix.lower() == ".png":
        _require_own(out, _is_drawing, "an earlier drawing", "--out")
    else:
        raise DietError(f"Cannot write {out}. Name a .png file, or with --run an .html one.")
    if embedding_file:
        if embedding_file.resolve() == out.resolve():
            raise DietError("--out and --embedding name the same file. Give each its own.")
        _require_own(embedding_file, _is_embedding, "a single embedding", "--embedding")


def _require_own(file: Path, is_own: Callable[[Path], bool], kind: str, flag: str) -> None:
    """Refuse a file that is not an earlier output. Photos and indexes have the same formats."""
    require_writable_place(file)
    if not file.is_file() or not file.stat().st_size:
        return
    with suppress(OSError, ValueError):
        if is_own(file):
            return
    raise DietError(f"{file} is not {kind}, and is left as it is. Choose another name for {flag}.")


def _is_drawing(file: Path) -> bool:
    with Image.open(file) as image:
        return image.info.get("Software") == SOFTWARE


def _is_embedding(file: Path) -> bool:
    array = np.lib.format.open_memmap(file, "r")
    is_vector = array.ndim == 1 and array.dtype == np.float32
    return is_vector and abs(float(np.linalg.norm(array)) - 1) < 1e-3
