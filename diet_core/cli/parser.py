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
_INDEX = "stored embeddings: a .npy file, a Parquet file, or a folder of either"


class _Parser(argparse.ArgumentParser):
    """A parser whose errors are one line."""

    def add(self, flag: str, metavar: str, help_text: str, **options: Any) -> None:
        self.add_argument(flag, metavar=metavar, help=help_text, **options)

    def add_repeatable(self, flag: str, metavar: str, help_text: str, **options: Any) -> None:
        self.add(
            flag, metavar, f"{help_text}; may be repeated", action="append", default=[], **options
        )

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


_AddFlags = Callable[[_Parser], None]
_COMMANDS: dict[str, tuple[str, _AddFlags]] = {}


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


def _parsers() -> tuple[_Parser, dict[str, _Parser]]:
    """Return the parser of `diet`, and that of each command."""
    parser = _Parser(prog="diet", description="Make a vision-language model forget a concept.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, (module, add_flags) in _COMMANDS.items():
        summary = add_flags.__doc__
        # No abbreviations: a flag added later would change what they mean.
        command = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(module=module)
        add_flags(command)
        if name in _TAKE_PLUGINS:
            _add_plugin_flag(command)
    return parser, subparsers.choices


def _command(module: str) -> Callable[[_AddFlags], None]:
    """Register a command's flags and summary. `module` holds the command itself."""

    def register(add_flags: _AddFlags) -> None:
        _COMMANDS[add_flags.__name__.lstrip("_")] = module, add_flags

    return register


@_command("run_commands")
def _unlearn(parser: _Parser) -> None:
    """Forget a concept, and save the run."""
    _add_dataset_flags(parser).add_argument(
        "--forget",
        nargs="+",
        metavar="PATH",
        help="files, folders or archives that show the concept",
    )
    parser.add(
        "--concept",
        "NAME",
        "what to forget (built in: bird); repeat it for several",
        action="append",
    )
    parser.add("--after", "RUN", "go on from the model that this run left", type=Path)
    _add_run_flags(parser)


@_command("run_commands")
def _repeat(parser: _Parser) -> None:
    """Make a run again from its run.json."""
    parser.add("run", "RUN", "a run folder or its run.json", type=Path)
    _add_images_flag(parser)
    _add_run_flags(parser)


@_command("service_commands")
def _build(parser: _Parser) -> None:
    """Make one edit from a policy of takedowns."""
    parser.add("policy", "POLICY.toml", "the concepts, and what has to go on working", type=Path)
    parser.add("--out", "RUN", "a new folder", type=Path, required=True)


@_command("service_commands")
def _scan(parser: _Parser) -> None:
    """List the rows of a stored index that show a run's concepts."""
    _add_index_flags(parser)
    parser.add("--out", "HITS.csv", "row, concept, score and is_hit", type=Path, required=True)


@_command("service_commands")
def _patch(parser: _Parser) -> None:
    """Write an index again, with its concepts' rows as the edited model would embed them."""
    _add_index_flags(parser)
    parser.add("--out", "FILE", "like the index, or a new folder for one", type=Path, required=True)
    parser.add_argument(
        "--changed-only",
        action="store_true",
        help="write only those rows and their ids, as Parquet",
    )


@_command("measure_commands")
def _audit(parser: _Parser) -> None:
    """Check that a run's concepts are really gone."""
    parser.add_argument("--run", type=Path, required=True, help="a run folder")
    parser.add("--index", "FILE", f"audit the policy's queries on {_INDEX}", type=Path)
    parser.add("--concept", "NAME", "only this one (default: all of the run's)")
    parser.add_repeatable(
        "--wording", "TEXT", "a template with {}, or another name for the concept"
    )
    parser.add_repeatable(
        "--checks", "A,B", "only these, such as tagging,search,existing_index (default: all)"
    )
    parser.add_argument(
        "--strict",
        action="store_true",
        help="exit with 3 if a check fails, if one that --checks names is unmeasured, or if "
        "nothing is measured about forgetting a concept",
    )
    parser.add("--out", "X.html|X.json", "also write it with pictures, or as JSON", type=Path)
    _add_force_flag(parser)
    _add_images_flag(parser)
    _add_outside_flag(parser)


@_command("measure_commands")
def _bench(parser: _Parser) -> None:
    """Run concepts × methods × seeds. Run it again to resume."""
    _add_dataset_flags(parser)
    parser.add("--concepts", "A,B", "default: the first five classes")
    parser.add("--methods", "X,Y", "default: all")
    parser.add("--seeds", "0,1", "default: that of --seed")
    parser.add(
        "--variants",
        "V",
        "run each of these: 'default', or settings as in shots=4,brake=false",
        nargs="+",
        default=["default"],
    )
    parser.add_argument("--audit", action="store_true", help="add the audit's figures")
    _add_outside_flag(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")


@_command("run_commands")
def _embed(parser: _Parser) -> None:
    """Write the edited model's unit embeddings, a row per file or line."""
    parser.add_argument("--run", type=Path, required=True, help="a run folder")
    parser.add("paths", "PATH", "files, folders or archives", nargs="*")
    parser.add("--text", "FILE", "in place of pictures: a query on each line", type=Path)
    parser.add_argument("--out", type=Path, required=True, metavar="X.npy")
    _add_force_flag(parser)


@_command("run_commands")
def _export(parser: _Parser) -> None:
    """Write the whole edited model, in its own library's format."""
    parser.add_argument("--run", type=Path, required=True, help="a run folder")
    parser.add("--out", "DIR", "a new folder", type=Path, required=True)


@_command("draw_command")
def _draw(parser: _Parser) -> None:
    """Draw a text with the model itself, or a run's concept before and after."""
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
    _add_force_flag(parser)


@_command("hosting_commands")
def _serve(parser: _Parser) -> None:
    """Start the page."""
    parser.add_argument(
        "--room",
        action="store_true",
        help="teach a live class: listen on the network, and print the instructor's address",
    )


@_command("hosting_commands")
def _site(parser: _Parser) -> None:
    """Write the course as static files, which need no server and no model."""
    parser.add("--out", "FOLDER", "a new folder", type=Path, required=True)


@_command("hosting_commands")
def _prepare(parser: _Parser) -> None:
    """Check this machine, and fetch and warm all that the page needs."""
    parser.add_argument("--model", help=f"default: those in DIET_MODELS, or else {DEFAULT_MODEL}")
    parser.add_repeatable("--collection", "NAME", "also fetch pets, flowers, food or cars")


@_command("hosting_commands")
def _space(parser: _Parser) -> None:
    """Assemble a Hugging Face Space, and upload it."""
    parser.add_argument("name", metavar="OWNER/NAME")
    parser.add(
        "--hardware",
        "KIND",
        "zero-a10g (the default), or with a paid plan cpu-basic, t4-small and others",
    )
    parser.add_argument(
        "--static", action="store_true", help="the course of `diet site`, which needs no hardware"
    )
    parser.add_argument("--private", action="store_true", help="show it to its owner alone")
    parser.add_argument(
        "--update", action="store_true", help="replace the app in an existing Space"
    )
    parser.add_argument("--dry-run", action="store_true", help="assemble it, and upload nothing")
    parser.add("--out", "DIR", "keep its files in this new folder", type=Path)


def _add_dataset_flags(parser: _Parser) -> Any:
    """Add the flags that name images, and return their group, of which only one may be given."""
    parser.add("--retain", "FILE", "names to keep (default: the other classes)", type=Path)
    parser.add("--class-names", "FILE", "names for the labels of --images", type=Path)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--images", metavar="DIR", help="a folder or archive of labelled pictures")
    source.add_argument(
        "--collection",
        metavar="NAME",
        help="breeds, which is built in, or pets, flowers, food or cars, from the Hub",
    )
    return source


def _add_index_flags(parser: _Parser) -> None:
    parser.add_argument("--run", type=Path, required=True, help="a run folder")
    parser.add("--index", "FILE", _INDEX, type=Path, required=True)
    _add_force_flag(parser)


def _add_images_flag(parser: _Parser) -> None:
    parser.add(
        "--pictures",
        "PATH",
        "where the pictures are, if they have moved or the run had none",
        nargs="+",
        default=[],
    )


def _add_outside_flag(parser: _Parser) -> None:
    parser.add("--outside", "DIR", "a different collection on which to measure damage")


def _add_force_flag(parser: _Parser) -> None:
    parser.add_argument("--force", action="store_true", help="replace a file that exists")


def _add_run_flags(parser: _Parser) -> None:
    parser.add("--out", "RUN", "a new folder", type=Path, required=True)
    parser.add_argument("--map", action="store_true", help="add the UMAP map to the report (slow)")


def _add_plugin_flag(parser: _Parser) -> None:
    parser.add_repeatable(
        "--plugin", "FILE", "a Python file that registers methods of your own", type=Path
    )
