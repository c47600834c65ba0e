"""`diet draw`."""

from argparse import Namespace
from pathlib import Path

from diet_core.api import load_run
from diet_core.atomic_files import require_file_place, write_files
from diet_core.cli.console import with_progress
from diet_core.drawing.files import npy_bytes, png_bytes
from diet_core.drawing.request import as_drawing, requested_sheet
from diet_core.errors import DietError
from diet_core.reporting.viewer.report import report_html


def draw_command(arguments: Namespace) -> None:
    out, embedding_file = arguments.out, arguments.embedding
    run = load_run(arguments.run) if arguments.run else None
    report_of = run if out.suffix.lower() == ".html" else None
    if not report_of and out.suffix.lower() != ".png":
        raise DietError(f"Cannot write {out}. Name a .png file, or with --run an .html one.")
    if embedding_file and embedding_file.resolve() == out.resolve():
        raise DietError("--out and --embedding name the same file. Give each its own.")
    for file in filter(None, (out, embedding_file)):
        require_file_place(file, force=arguments.force)

    choices = (arguments.remove, arguments.model, arguments.seed, arguments.steps)
    sheet = with_progress(requested_sheet(arguments.text, run, *choices))
    drawing = as_drawing(sheet)
    files: dict[Path, str | bytes] = {
        out: report_html(report_of, [sheet]) if report_of else png_bytes(drawing.image, sheet)
    }
    if embedding_file:
        files[embedding_file] = npy_bytes(drawing.embedding)
    write_files(files, force=arguments.force)
    print(drawing.verdict or f"{sheet.title}: {sheet.panels[0].label.lower()}.")
    print(f"{sheet.origin}\nWrote {out}")
    if embedding_file:
        print(f"Wrote the text embedding, {len(drawing.embedding)} numbers, to {embedding_file}")
