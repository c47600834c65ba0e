"""The parser of `diet`, the core's commands with their flags, and the flags that commands share.

Any package adds commands through a `commands.py` with a function `add_commands(commands)`. Those
modules are all imported for `diet --help`, so they import torch only inside their handlers.
"""

import argparse
from argparse import Namespace
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from diet_core.utils.paths import modules_called
from diet_core.version import __version__

Handler = Callable[[Namespace], int | None]


class Parser(argparse.ArgumentParser):
    """A parser whose errors are one line."""

    def add(self, flag: str, metavar: str, help_text: str, **options: Any) -> None:
        self.add_argument(flag, metavar=metavar, help=help_text, **options)

    def add_repeatable(self, flag: str, metavar: str, help_text: str, **options: Any) -> None:
        self.add(
            flag, metavar, f"{help_text}; may be repeated", action="append", default=[], **options
        )

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


class Commands(dict[str, Parser]):
    """The parser of each command of `diet`, by the command's name."""

    def __init__(self) -> None:
        self.root = Parser(
            prog="diet", description="Make a vision-language model forget a concept."
        )
        self.root.add_argument("--version", action="version", version=__version__)
        self._subparsers = self.root.add_subparsers(dest="command", required=True)

    def add(
        self,
        name: str,
        summary: str,
        handler: Handler,
        *,
        takes_settings: bool = False,
        takes_plugins: bool = False,
    ) -> Parser:
        """Register a command, and return the parser to which its flags are to be added."""
        # No abbreviations: a flag added later would change what they mean.
        parser = self[name] = self._subparsers.add_parser(
            name, help=summary, description=summary, allow_abbrev=False
        )
        parser.set_defaults(handler=handler, takes_settings=takes_settings, refuse=parser.error)
        if takes_plugins:
            _add_plugin_flag(parser)
        return parser


def all_commands() -> Commands:
    """Return the core's commands, and those of every package that has a commands.py."""
    commands = Commands()
    _add_core_commands(commands)
    for module in modules_called("commands"):
        import_module(module).add_commands(commands)
    return commands


def parse_arguments(argv: Sequence[str]) -> Namespace:
    """Parse the command line. The result's `handler` runs the command."""
    commands = all_commands()
    if argv and argv[0] in commands:
        _add_flags_of_methods(commands[argv[0]], argv[1:])
    arguments, unknown = commands.root.parse_known_args(argv)
    if unknown:
        hint = ". A plug-in's own flags need --plugin FILE" if arguments.takes_settings else ""
        arguments.refuse(f"unrecognized arguments: {' '.join(unknown)}{hint}")
    if getattr(arguments, "class_names", None) and arguments.images is None:
        arguments.refuse("--class-names needs --images. For names to keep, use --retain")
    return arguments


def _add_flags_of_methods(parser: Parser, argv: Sequence[str]) -> None:
    """Load the plug-ins, and add a flag for each setting. Both are slow, as they import torch."""
    plugins = []
    if parser.get_default("plugin") is not None:
        early = Parser(prog=parser.prog, add_help=False, allow_abbrev=False)
        _add_plugin_flag(early)
        plugins = early.parse_known_args(argv)[0].plugin
    if plugins or parser.get_default("takes_settings"):
        from diet_core.cli.arguments import add_setting_flags, load_plugin

        for path in plugins:
            load_plugin(path)
        if parser.get_default("takes_settings"):
            add_setting_flags(parser)


def _imported_later(name: str) -> Handler:
    return lambda arguments: getattr(import_module("diet_core.cli.run_commands"), name)(arguments)


def _add_core_commands(commands: Commands) -> None:
    """Add the core's own commands."""
    parser = commands.add(
        "unlearn",
        "Forget a concept, and save the run.",
        _imported_later("unlearn_command"),
        takes_settings=True,
        takes_plugins=True,
    )
    add_dataset_flags(parser).add_argument(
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
    add_run_flags(parser)

    parser = commands.add(
        "repeat",
        "Make a run again from its run.json.",
        _imported_later("repeat_command"),
        takes_plugins=True,
    )
    parser.add("run", "RUN", "a run folder or its run.json", type=Path)
    add_images_flag(parser)
    add_run_flags(parser)

    parser = commands.add(
        "audit", "Check that a run's concepts are really gone.", _imported_later("audit_command")
    )
    parser.add_argument("--run", type=Path, required=True, help="a run folder")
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
    add_force_flag(parser)
    add_images_flag(parser)
    add_outside_flag(parser)

    parser = commands.add(
        "embed",
        "Write the edited model's unit embeddings, a row per file or line.",
        _imported_later("embed_command"),
    )
    parser.add_argument("--run", type=Path, required=True, help="a run folder")
    parser.add("paths", "PATH", "files, folders or archives", nargs="*")
    parser.add("--text", "FILE", "in place of pictures: a query on each line", type=Path)
    parser.add_argument("--out", type=Path, required=True, metavar="X.npy")
    add_force_flag(parser)

    parser = commands.add(
        "export",
        "Write the whole edited model, in its own library's format.",
        _imported_later("export_command"),
    )
    parser.add_argument("--run", type=Path, required=True, help="a run folder")
    parser.add("--out", "DIR", "a new folder", type=Path, required=True)


def add_dataset_flags(parser: Parser) -> Any:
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


def add_images_flag(parser: Parser) -> None:
    parser.add(
        "--pictures",
        "PATH",
        "where the pictures are, if they have moved or the run had none",
        nargs="+",
        default=[],
    )


def add_outside_flag(parser: Parser) -> None:
    parser.add("--outside", "DIR", "a different collection on which to measure damage")


def add_force_flag(parser: Parser) -> None:
    parser.add_argument("--force", action="store_true", help="replace a file that exists")


def add_run_flags(parser: Parser) -> None:
    parser.add("--out", "RUN", "a new folder", type=Path, required=True)
    parser.add_argument("--map", action="store_true", help="add the UMAP map to the report (slow)")


def _add_plugin_flag(parser: Parser) -> None:
    parser.add_repeatable(
        "--plugin", "FILE", "a Python file that registers methods of your own", type=Path
    )
