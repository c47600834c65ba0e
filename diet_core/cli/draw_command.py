"""`diet draw`."""

from argparse import Namespace
from pathlib import Path

import numpy as np
from PIL import Image

from diet_core.api import load_run
from diet_core.atomic_files import write_atomically
from diet_core.cli.console import with_progress
from diet_core.cli.output_files import require_replaceable
from diet_core.draw_request import as_drawing, requested_sheet
from diet_core.errors import DietError
from diet_core.records.run import Run
from diet_core.reporting.drawing_files import PNG_SIGNATURE, SOFTWARE, npy_bytes, png_bytes
from diet_core.reporting.viewer.report import html_signature, report_html, report_title


def draw_command(arguments: Namespace) -> None:
    out, embedding_file = arguments.out, arguments.embedding
    run = load_run(arguments.run) if arguments.run else None
    report_of = run if out.suffix.lower() == ".html" else None
    _require_output(out, report_of)
    if embedding_file:
        if embedding_file.resolve() == out.resolve():
            raise DietError("--out and --embedding name the same file. Give each its own.")
        require_replaceable(
            embedding_file, np.lib.format.MAGIC_PREFIX, "a NumPy file", "--embedding"
        )

    choices = (arguments.remove, arguments.model, arguments.seed, arguments.steps)
    sheet = with_progress(requested_sheet(arguments.text, run, *choices))
    drawing = as_drawing(sheet)
    content = report_html(report_of, [sheet]) if report_of else png_bytes(drawing.image, sheet)
    write_atomically(out, content)
    if drawing.verdict:
        print(drawing.verdict)
    print(f"Wrote {out}. Its pixels are optimised to match the text, with no diffusion model.")
    if embedding_file:
        write_atomically(embedding_file, npy_bytes(drawing.embedding))
        print(f"Wrote the text embedding, {len(drawing.embedding)} numbers, to {embedding_file}")


def _require_output(out: Path, report_of: Run | None) -> None:
    """Refuse a name of another format, and a picture that this command did not write."""
    if report_of:
        require_replaceable(out, html_signature(report_title(report_of)), "this run's report")
        return
    if out.suffix.lower() != ".png":
        raise DietError(f"Cannot write {out}. Name a .png file, or with --run an .html one.")
    require_replaceable(out, PNG_SIGNATURE, "an earlier drawing")
    if out.is_file() and out.stat().st_size:
        with Image.open(out) as existing:
            if existing.info.get("Software") != SOFTWARE:
                raise DietError(
                    f"{out} is not an earlier drawing, and is left as it is. "
                    "Choose another name for --out."
                )
