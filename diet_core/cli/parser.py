"""The `diet` command's flags."""

import argparse
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from diet_core.config.model_names import DEFAULT_MODEL
from diet_core.drawing.settings import DEFAULT_STEPS, MOST_STEPS
from diet_core.version import __version__
from diet_core.words.word_lists import THEMES

_TAKE_PLUGINS = ("unlearn", "bench", "repeat", "serve")
_TAKE_SETTINGS = ("unlearn", "bench")


class _Parser(argparse.ArgumentParser):
    """A parser whose errors are one line."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def parse_arguments(argv: Sequence[str]) -> Namespace:
    """Parse the command line, after loading the plug-ins, which bring flags of their own."""
    command = argv[0] if argv else None
    if command in _TAKE_PLUGINS:
        early = _Parser(prog=f"diet {command}", add_help=False, allow_abbrev=False)
        _add_plugin_flag(early)
        if paths := early.parse_known_args(argv[1:])[0].plugin:
            from diet_core.cli.plugin_files import load_plugin

            for path in paths:
                load_plugin(path)

    parser, commands = _parsers()
    if command in _TAKE_SETTINGS:
        # Only for the command in hand, since the methods import torch.
        from diet_core.cli.setting_flags import add_setting_flags

        add_setting_flags(commands[command])
    arguments, unknown = parser.parse_known_args(argv)
    if unknown:
        hint = ". A plug-in's own flags need --plugin FILE" if command in _TAKE_SETTINGS else ""
        commands[arguments.command].error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
    if getattr(arguments, "class_names", None) and arguments.images is None:
        commands[arguments.command].error(
            "--class-names needs --images. For names to keep, use --retain"
        )
    if arguments.command == "embed" and bool(arguments.paths) == bool(arguments.text):
        commands["embed"].error("give either pictures, or --text FILE")
    if arguments.command == "draw" and arguments.text is None and not arguments.run:
        commands["draw"].error("give a TEXT to draw, or --run RUN")
    return arguments


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """Return the parser of `diet`, and that of each command."""
    parser = _Parser(prog="diet", description="Make a vision-language model forget a concept.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", required=True)
    commands: dict[str, argparse.ArgumentParser] = {}
    for name, (module, summary, add_flags) in _COMMANDS.items():
        # No abbreviations: a flag added later would change what they mean.
        command = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(module=module)
        add_flags(command)
        if name in _TAKE_PLUGINS:
            _add_plugin_flag(command)
        commands[name] = command
    return parser, commands


def _unlearn_flags(parser: argparse.ArgumentParser) -> None:
    _add_dataset_flags(parser).add_argument(
        "--forget",
        nargs="+",
        metavar="PATH",
        help="files, folders or archives that show the concept",
    )
    parser.add_argument(
        "--concept",
        action="append",
        metavar="NAME",
        help="what to forget (built in: bird); repeat it for several",
    )
    parser.add_argument(
        "--after", type=Path, metavar="RUN", help="go on from the model that this run left"
    )
    _add_run_flags(parser)


def _repeat_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run folder or its run.json")
    _add_images_flag(parser)
    _add_run_flags(parser)


def _audit_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--run", type=Path, required=True, help="a run folder")
    parser.add_argument(
        "--concept", metavar="NAME", help="only this one (default: all of the run's)"
    )
    parser.add_argument(
        "--wording",
        action="append",
        default=[],
        metavar="TEXT",
        help="a template with {}, or another name for the concept; may be repeated",
    )
    parser.add_argument(
        "--checks",
        action="append",
        default=[],
        metavar="A,B",
        help="only these, such as tagging,search,existing_index (default: all)",
    )
    parser.add_argument(
        "--strict",
        action="store_true",
        help="exit with 3 if a check fails, if one that --checks names is unmeasured, or if "
        "nothing is measured about forgetting a concept",
    )
    parser.add_argument(
        "--out", type=Path, metavar="X.html|X.json", help="also write it with pictures, or as JSON"
    )
    _add_force_flag(parser)
    _add_images_flag(parser)
    _add_outside_flag(parser)


def _bench_flags(parser: argparse.ArgumentParser) -> None:
    _add_dataset_flags(parser)
    parser.add_argument("--concepts", metavar="A,B", help="default: the first five classes")
    parser.add_argument("--methods", metavar="X,Y", help="default: all")
    parser.add_argument("--seeds", metavar="0,1", help="default: that of --seed")
    parser.add_argument(
        "--variants",
        nargs="+",
        default=["default"],
        metavar="V",
        help="run each of these: 'default', or settings as in shots=4,brake=false",
    )
    parser.add_argument("--audit", action="store_true", help="add the audit's figures")
    _add_outside_flag(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")


def _embed_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--run", type=Path, required=True, help="a run folder")
    parser.add_argument("paths", nargs="*", metavar="PATH", help="files, folders or archives")
    parser.add_argument(
        "--text", type=Path, metavar="FILE", help="in place of pictures: a query on each line"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="X.npy")
    _add_force_flag(parser)


def _export_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--run", type=Path, required=True, help="a run folder")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")


def _draw_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "text", nargs="?", metavar="TEXT", help="what to draw; with --run, which of its concepts"
    )
    parser.add_argument("--run", type=Path, help="draw its concept before and after, and a control")
    parser.add_argument(
        "--remove",
        metavar="noun|adjective|THEME",
        help=f"THEME is {', '.join(THEMES)}, or your own phrases with commas between them",
    )
    parser.add_argument("--model", metavar="ID", help=f"default: {DEFAULT_MODEL}")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    parser.add_argument(
        "--steps",
        type=int,
        default=DEFAULT_STEPS,
        metavar="N",
        help=f"up to {MOST_STEPS} (default: {DEFAULT_STEPS})",
    )
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="X.png",
        help="with --run also X.html: the run's report, with the drawings in it",
    )
    parser.add_argument(
        "--embedding", type=Path, metavar="X.npy", help="also save the edited text embedding"
    )
    _add_force_flag(parser)


def _prepare_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", help=f"default: those in DIET_MODELS, or else {DEFAULT_MODEL}")
    parser.add_argument(
        "--collection",
        action="append",
        default=[],
        metavar="NAME",
        help="also fetch pets, flowers, food or cars; may be repeated",
    )


def _space_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="OWNER/NAME")
    parser.add_argument(
        "--hardware",
        metavar="KIND",
        help="zero-a10g (the default), or with a paid plan cpu-basic, t4-small and others",
    )
    parser.add_argument("--private", action="store_true", help="show it to its owner alone")
    parser.add_argument(
        "--update", action="store_true", help="replace the app in an existing Space"
    )
    parser.add_argument("--dry-run", action="store_true", help="assemble it, and upload nothing")
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep its files in this new folder")


def _add_dataset_flags(parser: argparse.ArgumentParser) -> Any:
    """Add the flags that name images, and return their group, of which only one may be given."""
    parser.add_argument(
        "--retain", type=Path, metavar="FILE", help="names to keep (default: the other classes)"
    )
    parser.add_argument(
        "--class-names", type=Path, metavar="FILE", help="names for the labels of --images"
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--images", metavar="DIR", help="a folder or archive of labelled pictures")
    source.add_argument(
        "--collection",
        metavar="NAME",
        help="breeds, which is built in, or pets, flowers, food or cars, from the Hub",
    )
    return source


def _add_images_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--pictures",
        nargs="+",
        default=[],
        metavar="PATH",
        help="where the pictures are, if they have moved or the run had none",
    )


def _add_outside_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--outside", metavar="DIR", help="a different collection on which to measure damage"
    )


def _add_force_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace a file that exists")


def _add_run_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="RUN", help="a new folder")
    parser.add_argument("--map", action="store_true", help="add the UMAP map to the report (slow)")


def _add_plugin_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plugin",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a Python file that registers methods of your own; may be repeated",
    )


# Each command's module, its summary, and what adds its flags.
_COMMANDS: dict[str, tuple[str, str, Callable[[argparse.ArgumentParser], None]]] = {
    "unlearn": ("run_commands", "Forget a concept, and save the run.", _unlearn_flags),
    "repeat": ("run_commands", "Make a run again from its run.json.", _repeat_flags),
    "audit": ("measure_commands", "Check that a run's concepts are really gone.", _audit_flags),
    "bench": (
        "measure_commands",
        "Run concepts × methods × seeds. Run it again to resume.",
        _bench_flags,
    ),
    "embed": (
        "run_commands",
        "Write the edited model's unit embeddings, a row per file or line.",
        _embed_flags,
    ),
    "export": (
        "run_commands",
        "Write the whole edited model, in its own library's format.",
        _export_flags,
    ),
    "draw": (
        "draw_command",
        "Draw a text with the model itself, or a run's concept before and after.",
        _draw_flags,
    ),
    "serve": ("hosting_commands", "Start the page.", lambda _: None),
    "prepare": (
        "hosting_commands",
        "Check this machine, and fetch and warm all that the page needs.",
        _prepare_flags,
    ),
    "space": ("hosting_commands", "Assemble a Hugging Face Space, and upload it.", _space_flags),
}
