"""`diet draw`."""

from argparse import Namespace
from pathlib import Path

from diet_core.cli.console import with_progress
from diet_core.cli.parser import Commands, add_force_flag
from diet_core.drawing import DEFAULT_STEPS, MOST_STEPS
from diet_core.records.model_names import DEFAULT_MODEL
from diet_core.utils.atomic_files import npy_bytes, require_file_place, write_files
from diet_core.utils.errors import DietError
from diet_core.words.word_lists import THEMES


def add_commands(commands: Commands) -> None:
    """Add `diet draw`."""
    parser = commands.add(
        "draw",
        "Draw a text with the model itself, or a run's concept before and after.",
        draw_command,
    )
    parser.add("text", "TEXT", "what to draw; with --run, which of its concepts", nargs="?")
    parser.add_argument("--run", type=Path, help="draw its concept before and after, and a control")
    parser.add(
        "--remove",
        "noun|adjective|THEME",
        f"THEME is {', '.join(THEMES)}, or your own phrases with commas between them",
    )
    parser.add("--model", "ID", f"default: {DEFAULT_MODEL}")
    parser.add("--seed", "N", "default: 0", type=int, default=0)
    parser.add(
        "--steps",
        "N",
        f"up to {MOST_STEPS} (default: {DEFAULT_STEPS})",
        type=int,
        default=DEFAULT_STEPS,
    )
    parser.add(
        "--out",
        "X.png",
        "with --run also X.html: the run's report, with the drawings in it",
        type=Path,
        required=True,
    )
    parser.add("--embedding", "X.npy", "also save the edited text embedding", type=Path)
    add_force_flag(parser)


def draw_command(arguments: Namespace) -> None:
    from diet_core.api import load_run
    from diet_core.drawing.experiments import as_drawing, requested_sheet
    from diet_core.drawing.sheet import png_bytes, report_with_drawings

    if arguments.text is None and not arguments.run:
        arguments.refuse("give a TEXT to draw, or --run RUN")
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
        out: report_with_drawings(report_of, [sheet])
        if report_of
        else png_bytes(drawing.image, sheet)
    }
    if embedding_file:
        files[embedding_file] = npy_bytes(drawing.embedding)
    write_files(files, force=arguments.force)
    print(drawing.verdict or f"{sheet.title}: {sheet.panels[0].label.lower()}.")
    print(f"{sheet.origin}\nWrote {out}")
    if embedding_file:
        print(f"Wrote the text embedding, {len(drawing.embedding)} numbers, to {embedding_file}")
