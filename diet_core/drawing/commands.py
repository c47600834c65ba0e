"""`diet draw`. `diet --help` imports this file, so torch is imported only in the handler."""

from argparse import Namespace
from pathlib import Path

from diet_core.cli.console import with_progress
from diet_core.cli.parser import Commands, add_force_flag
from diet_core.drawing import DEFAULT_STEPS, MOST_STEPS
from diet_core.records.model_names import DEFAULT_MODEL
from diet_core.utils.atomic_files import npy_bytes, require_writable_file, write_files
from diet_core.utils.errors import DietError
from diet_core.words.word_lists import THEMES


def add_commands(commands: Commands) -> None:
    """Add `diet draw`."""
    summary = "Optimise an image until the model matches it to a text, or to a run's concept."
    parser = commands.add("draw", summary, draw_command)
    parser.add("text", "TEXT", "what to draw; with --run, one of the run's concepts", nargs="?")
    run_help = "a run folder: draw its concept and one kept name, before and after the run"
    parser.add("--run", "RUN", run_help, type=Path)
    remove_help = (
        "first take a part of speech or a theme out of the text's embedding. THEME is one of "
        f"{', '.join(THEMES)}, or your own phrases with commas between them"
    )
    parser.add("--remove", "noun|adjective|THEME", remove_help)
    parser.add("--model", "ID", f"the model to draw with (default: {DEFAULT_MODEL})")
    parser.add("--seed", "N", "another seed gives another image (default: 0)", type=int, default=0)
    steps_help = f"optimisation steps, up to {MOST_STEPS} (default: {DEFAULT_STEPS})"
    parser.add("--steps", "N", steps_help, type=int, default=DEFAULT_STEPS)
    out_help = "the image to write. With --run, X.html writes the run's report with the drawings"
    parser.add("--out", "X.png", out_help, type=Path, required=True)
    parser.add("--embedding", "X.npy", "also save the text's embedding, after any edit", type=Path)
    add_force_flag(parser)


def draw_command(arguments: Namespace) -> None:
    from diet_core.api import load_run
    from diet_core.drawing.experiments import as_drawing, requested_sheet
    from diet_core.drawing.sheet import png_bytes, report_with_drawings

    if arguments.text is None and not arguments.run:
        arguments.refuse("give a TEXT to draw, or --run RUN")
    out, embedding_file = arguments.out, arguments.embedding
    run = load_run(arguments.run) if arguments.run else None
    is_report = run is not None and out.suffix.lower() == ".html"
    if not is_report and out.suffix.lower() != ".png":
        raise DietError(f"Cannot write {out}. Name a .png file, or with --run an .html one.")
    if embedding_file and embedding_file.resolve() == out.resolve():
        raise DietError("--out and --embedding name the same file. Give each its own.")
    for file in filter(None, (out, embedding_file)):
        require_writable_file(file, force=arguments.force)

    choices = (arguments.remove, arguments.model, arguments.seed, arguments.steps)
    sheet = with_progress(requested_sheet(arguments.text, run, *choices))
    drawing = as_drawing(sheet)
    files: dict[Path, str | bytes] = {}
    if run and is_report:
        files[out] = report_with_drawings(run, [sheet])
    else:
        files[out] = png_bytes(drawing.image, sheet)
    if embedding_file:
        files[embedding_file] = npy_bytes(drawing.embedding)
    write_files(files, force=arguments.force)
    print(drawing.verdict or f"{sheet.title}: {sheet.panels[0].label.lower()}.")
    print(f"{sheet.origin}\nWrote {out}")
    if embedding_file:
        print(f"Wrote the text embedding, {len(drawing.embedding)} numbers, to {embedding_file}")
