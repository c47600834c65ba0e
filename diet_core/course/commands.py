"""`diet site`."""

from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path
from shlex import quote

from diet_core.cli.console import with_progress
from diet_core.cli.parser import Commands
from diet_core.utils.atomic_files import atomic_folder
from diet_core.utils.errors import DietError

LIVE_HELP = "add the model, so that visitors train it in their own browser (about 320 MB)"


def add_commands(commands: Commands) -> None:
    """Add `diet site`."""
    parser = commands.add(
        "site", "Write the course as static files, for any web server.", site_command
    )
    parser.add("--out", "FOLDER", "a new folder", type=Path, required=True)
    parser.add_switch("--live", LIVE_HELP)


def site_command(arguments: Namespace) -> None:
    with atomic_folder(arguments.out) as draft:
        build_site(draft, arguments.live)
    if arguments.live:
        print(
            f"Put the folder on any web server, and open its address with #tab=unlearn at the end. "
            f"To try it here, run: python -m http.server --directory {quote(str(arguments.out))}"
        )
    else:
        page = arguments.out / "index.html"
        print(f"Open {page} in a browser, or put the folder on any web server.")


def build_site(folder: Path, is_live: bool) -> None:
    """Write the site into an empty folder, and show the progress."""
    from diet_core.course.site import write_site

    if not is_live:
        return write_site(folder)
    if not find_spec("onnxscript"):
        raise DietError('--live needs the extra “live”. In a clone, run: pip install ".[live]"')
    from diet_core.course.live import write_live

    write_site(folder, with_progress(write_live(folder)))
