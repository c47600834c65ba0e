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

_DESCRIPTION = (
    "Make a vision-language model, such as CLIP or SigLIP, forget a concept. Start with unlearn. "
    "It saves a run: a folder with the edit to the model, which most other commands read."
)

CommandHandler = Callable[[Namespace], int | None]


class Parser(argparse.ArgumentParser):
    """A parser whose errors are one line."""

    def add(self, flag: str, metavar: str, help_text: str, **options: Any) -> None:
        self.add_argument(flag, metavar=metavar, help=help_text, **options)

    def add_switch(self, flag: str, help_text: str) -> None:
        self.add_argument(flag, action="store_true", help=help_text)

    def add_repeatable(self, flag: str, metavar: str, help_text: str, **options: Any) -> None:
        help_text += "; may be repeated"
        self.add(flag, metavar, help_text, action="append", default=[], **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


class Commands(dict[str, Parser]):
    """The parser of each command of `diet`, by the command's name."""

    def __init__(self) -> None:
        self.root = Parser(prog="diet", description=_DESCRIPTION)
        self.root.add_argument("--version", action="version", version=__version__)
        self._subparsers = self.root.add_subparsers(dest="command", required=True)

    def add(
        self,
        name: str,
        summary: str,
        handler: CommandHandler,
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


def add_dataset_flags(parser: Parser) -> Any:
    """Add the flags that name images, and return their group, of which only one may be given."""
    help_text = "a list of the class names that the model should keep (default: the other classes)"
    parser.add("--retain", "FILE", help_text, type=Path)
    parser.add("--class-names", "FILE", "names for the numbered labels of --images", type=Path)
    source = parser.add_mutually_exclusive_group()
    help_text = "a folder or archive of labelled pictures, such as one with a folder for each class"
    source.add_argument("--images", metavar="DIR", help=help_text)
    help_text = "a data set: breeds (built in), or pets, flowers, food or cars (from Hugging Face)"
    source.add_argument("--collection", metavar="NAME", help=help_text)
    return source


def add_saved_run_flag(parser: Parser) -> None:
    parser.add("--run", "RUN", "a folder saved by diet unlearn or build", type=Path, required=True)


def add_outside_flag(parser: Parser) -> None:
    parser.add("--outside", "DIR", "labelled pictures of unrelated classes, to measure harm on")


def add_force_flag(parser: Parser) -> None:
    parser.add_switch("--force", "overwrite the output file if it exists")


def _add_flags_of_methods(parser: Parser, argv: Sequence[str]) -> None:
    """Load the plug-ins, and add a flag for each setting. Both are slow, as they import torch."""
    plugins = []
    if parser.get_default("plugin") is not None:
        plugin_parser = Parser(prog=parser.prog, add_help=False, allow_abbrev=False)
        _add_plugin_flag(plugin_parser)
        plugins = plugin_parser.parse_known_args(argv)[0].plugin
    if plugins or parser.get_default("takes_settings"):
        from diet_core.cli.arguments import add_setting_flags, load_plugin

        for path in plugins:
            load_plugin(path)
        if parser.get_default("takes_settings"):
            add_setting_flags(parser)


def _imported_later(name: str) -> CommandHandler:
    """Return a handler from run_commands.py, which is slow to import."""
    return lambda arguments: getattr(import_module("diet_core.cli.run_commands"), name)(arguments)


def _add_core_commands(commands: Commands) -> None:
    summary = "Make a model forget a concept, and save the edit and its report as a run."
    handler = _imported_later("unlearn_command")
    parser = commands.add("unlearn", summary, handler, takes_settings=True, takes_plugins=True)
    help_text = "pictures of the concept to forget: files, folders or archives"
    add_dataset_flags(parser).add_argument("--forget", nargs="+", metavar="PATH", help=help_text)
    help_text = "what to forget (default: bird, in the built-in clip art); may be repeated"
    parser.add("--concept", "NAME", help_text, action="append")
    parser.add("--after", "RUN", "start from the model as this earlier run edited it", type=Path)
    _add_output_flags(parser)

    summary = "Repeat a saved run, with the same pictures and settings."
    parser = commands.add("repeat", summary, _imported_later("repeat_command"), takes_plugins=True)
    parser.add("run", "RUN", "a run's folder, or the run.json in it", type=Path)
    _add_pictures_flag(parser)
    _add_output_flags(parser)

    summary = "Check that a run's concepts are really gone, and that the rest is unharmed."
    parser = commands.add("audit", summary, _imported_later("audit_command"))
    add_saved_run_flag(parser)
    parser.add("--concept", "NAME", "audit only this concept (default: all of the run's)")
    help_text = "another way to ask for the concept: a synonym, or a prompt with {} for its name"
    parser.add_repeatable("--wording", "TEXT", help_text)
    help_text = "run only these checks, such as tagging,search (docs/auditing.md lists them all)"
    parser.add_repeatable("--checks", "A,B", help_text)
    parser.add_switch(
        "--strict",
        "exit with status 3 if a check fails, if one that --checks names cannot be measured, or "
        "if no check could measure whether a concept is forgotten",
    )
    parser.add("--out", "X.html|X.json", "also save a report with pictures, or JSON", type=Path)
    add_force_flag(parser)
    _add_pictures_flag(parser)
    add_outside_flag(parser)

    summary = "Embed pictures or texts with a run's edited model."
    parser = commands.add("embed", summary, _imported_later("embed_command"))
    add_saved_run_flag(parser)
    parser.add("paths", "PATH", "the pictures to embed: files, folders or archives", nargs="*")
    parser.add("--text", "FILE", "embed each line of this file, in place of pictures", type=Path)
    help_text = "the array to write, with a row of length 1 for each picture or line"
    parser.add("--out", "X.npy", help_text, type=Path, required=True)
    add_force_flag(parser)

    summary = "Save a run's whole edited model, for transformers or open_clip to load."
    parser = commands.add("export", summary, _imported_later("export_command"))
    add_saved_run_flag(parser)
    parser.add("--out", "DIR", "a new folder for the model", type=Path, required=True)


def _add_pictures_flag(parser: Parser) -> None:
    help_text = "where to find the run's pictures, if they have moved or the run had none"
    parser.add("--pictures", "PATH", help_text, nargs="+", default=[])


def _add_output_flags(parser: Parser) -> None:
    parser.add("--out", "RUN", "a new folder for the edit and its report", type=Path, required=True)
    parser.add_switch("--map", "add a UMAP plot of the embeddings to the report (slow)")


def _add_plugin_flag(parser: Parser) -> None:
    help_text = "a Python file that registers unlearning methods of your own"
    parser.add_repeatable("--plugin", "FILE", help_text, type=Path)
