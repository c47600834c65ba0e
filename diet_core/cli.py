"""The `diet` command: its flags, and one plain message for every error."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import diet_core
from diet_core.errors import DietError
from diet_core.runs.settings import DEFAULT_MODEL, Settings


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a pipe on Windows may lack a name's letters
    arguments = _parser().parse_args(argv)
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    try:
        from diet_core import commands  # imports torch, which --help can do without

        getattr(commands, arguments.command)(arguments)
    except DietError as error:
        print(f"diet: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"diet: {place}{error.strerror or error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("diet: interrupted.", file=sys.stderr)
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="diet", description="Make a vision-language model forget a concept.")
    parser.add_argument("--version", action="version", version=diet_core.__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        # No abbreviations: a flag added later would change what they mean.
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    unlearn = command("unlearn", "Forget a concept, and save the run.")
    _add_collection_flags(unlearn).add_argument(
        "--forget", nargs="+", metavar="PATH", help="files, folders or zips that show the concept"
    )
    unlearn.add_argument(
        "--concept",
        action="append",
        metavar="NAME",
        help="what to forget (built in: bird); repeat it for several classes of a collection",
    )
    unlearn.add_argument(
        "--after", type=Path, metavar="RUN", help="go on from the model that this run left"
    )
    _add_run_flags(unlearn)
    _add_settings(unlearn)

    repeat = command("repeat", "Make a run again from its run.json.")
    repeat.add_argument("run", type=Path, metavar="RUN", help="a run folder or its run.json")
    _add_pictures_flag(repeat)
    _add_run_flags(repeat)

    audit = command("audit", "Check whether a run's concept is really gone.")
    audit.add_argument("--run", type=Path, required=True, help="a run folder")
    audit.add_argument("--concept", metavar="NAME", help="which one, if the run has several")
    audit.add_argument(
        "--wording",
        action="append",
        default=[],
        metavar="TEXT",
        help="a template with {}, or another name for the concept; may be repeated",
    )
    audit.add_argument("--out", type=Path, metavar="X.html", help="also write it with pictures")
    _add_pictures_flag(audit)
    _add_outside_flag(audit)

    bench = command("bench", "Run concepts × methods × seeds. Run it again to resume.")
    _add_collection_flags(bench)
    bench.add_argument("--concepts", metavar="A,B", help="default: the first five classes")
    bench.add_argument("--methods", metavar="X,Y", help="default: all")
    bench.add_argument("--seeds", metavar="0,1", help="default: that of --seed")
    bench.add_argument(
        "--variants",
        nargs="+",
        default=["default"],
        metavar="V",
        help="run each of these: 'default', or settings as in shots=4,brake=false",
    )
    bench.add_argument("--audit", action="store_true", help="add the audit's figures")
    _add_outside_flag(bench)
    bench.add_argument("--out", type=Path, required=True, metavar="DIR")
    _add_settings(bench)

    embed = command("embed", "Write the edited model's unit embeddings, a row per file.")
    embed.add_argument("--run", type=Path, required=True, help="a run folder")
    embed.add_argument("paths", nargs="+", metavar="PATH", help="files, folders or zips")
    embed.add_argument("--out", type=Path, required=True, metavar="X.npy")

    export = command("export", "Write the whole edited model, in its own library's format.")
    export.add_argument("--run", type=Path, required=True, help="a run folder")
    export.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")

    command("serve", "Start the page.")

    prepare = command("prepare", "Check this machine, and fetch and warm all that the page needs.")
    prepare.add_argument("--model", help=f"default: those in DIET_MODELS, or else {DEFAULT_MODEL}")
    prepare.add_argument(
        "--collection",
        action="append",
        default=[],
        metavar="NAME",
        help="also fetch pets, flowers, food or cars; may be repeated",
    )

    space = command("space", "Assemble a Hugging Face Space, and upload it.")
    space.add_argument("name", metavar="OWNER/NAME")
    space.add_argument(
        "--hardware", metavar="KIND", help="such as cpu-basic (the default), zero-a10g or t4-small"
    )
    space.add_argument("--private", action="store_true", help="show it to its owner alone")
    space.add_argument("--update", action="store_true", help="replace the app in an existing Space")
    space.add_argument("--dry-run", action="store_true", help="assemble it, and upload nothing")
    space.add_argument("--out", type=Path, metavar="DIR", help="keep its files in this new folder")
    return parser


def _add_collection_flags(parser: argparse.ArgumentParser) -> argparse._MutuallyExclusiveGroup:
    parser.add_argument(
        "--retain", type=Path, metavar="FILE", help="names to keep (default: the other classes)"
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--images", metavar="DIR", help="a folder or zip with a folder per class")
    source.add_argument(
        "--collection", metavar="NAME", help="pets, flowers, food or cars, from the Hub"
    )
    return source


def _add_pictures_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--pictures", nargs="+", default=[], metavar="PATH", help="where the pictures are now"
    )


def _add_outside_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--outside", metavar="DIR", help="a different collection on which to measure damage"
    )


def _add_run_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="RUN", help="a new folder")
    parser.add_argument("--map", action="store_true", help="add the UMAP map to the report (slow)")


def _add_settings(parser: argparse.ArgumentParser) -> None:
    """Values stay text here: Settings converts and checks them."""
    group = parser.add_argument_group("settings")
    for name, field in Settings.model_fields.items():
        value, whose = getattr(Settings(), name), " for diet" if field.default_factory else ""
        default = "" if value is None else f" Default{whose}: {value}."
        group.add_argument(
            f"--{name.replace('_', '-')}",
            action=argparse.BooleanOptionalAction if field.annotation is bool else "store",
            default=argparse.SUPPRESS,
            help=f"{field.description}{default}",
        )


if __name__ == "__main__":
    sys.exit(main())
