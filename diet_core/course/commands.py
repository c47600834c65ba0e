"""`diet site`."""

from argparse import Namespace
from pathlib import Path

from diet_core.cli.parser import Commands
from diet_core.utils.atomic_files import atomic_folder


def add_commands(commands: Commands) -> None:
    """Add `diet site`."""
    parser = commands.add(
        "site", "Write the course as static files, which need no server and no model.", site_command
    )
    parser.add("--out", "FOLDER", "a new folder", type=Path, required=True)


def site_command(arguments: Namespace) -> None:
    from diet_core.course.site import write_site

    with atomic_folder(arguments.out) as draft:
        write_site(draft)
    print(f"Open {arguments.out / 'index.html'} in a browser, or put the folder on any web server.")
