"""The commands that serve the web app, or get a machine ready to serve it."""

import os
import tempfile
from argparse import Namespace
from importlib import import_module
from pathlib import Path

from diet_core.cli.console import say, warn, with_progress
from diet_core.cli.parser import Commands
from diet_core.course.commands import LIVE_HELP
from diet_core.records.model_names import DEFAULT_MODEL, offered_models
from diet_core.utils.errors import DietError
from diet_core.utils.paths import APP
from diet_core.utils.scratch import scratch_folder


def add_commands(commands: Commands) -> None:
    """Add serve, prepare and space."""
    parser = commands.add("serve", "Start the web app.", serve_command, takes_plugins=True)
    help_text = "teach a live class: listen on the network, and print the instructor's address"
    parser.add_switch("--room", help_text)

    summary = "Check this machine, and download and cache all that the web app needs offline."
    parser = commands.add("prepare", summary, prepare_command)
    help_text = f"the model to prepare (default: those in $DIET_MODELS, or else {DEFAULT_MODEL})"
    parser.add("--model", "MODEL", help_text)
    help_text = "also download a data set: pets, flowers, food or cars"
    parser.add_repeatable("--collection", "NAME", help_text)

    parser = commands.add("space", "Publish the web app as a Hugging Face Space.", space_command)
    parser.add("name", "OWNER/NAME", "the Space's name on Hugging Face")
    help_text = "zero-a10g (ZeroGPU, the default), or with a paid plan cpu-basic, t4-small and more"
    parser.add("--hardware", "KIND", help_text)
    parser.add_switch("--static", "publish only the course (diet site), which needs no hardware")
    parser.add_switch("--live", f"with --static: {LIVE_HELP}")
    parser.add_switch("--private", "show the Space to its owner alone")
    parser.add_switch("--update", "replace the app in an existing Space")
    parser.add_switch("--dry-run", "assemble the files, and upload nothing")
    parser.add("--out", "DIR", "keep the assembled files in this new folder", type=Path)


def serve_command(arguments: Namespace) -> None:
    if arguments.room:
        os.environ["DIET_ROOM"] = "1"
    # Imported by name, because a wheel installs app/ as diet_app.
    server = import_module(f"{APP.name}.server")
    server.serve(server.build())


def prepare_command(arguments: Namespace) -> None:
    from diet_core.cli.arguments import fetch_collection
    from diet_core.deploy.preparing import check_machine, warm_caches
    from diet_core.records.settings import Settings

    models = [arguments.model] if arguments.model else offered_models() or [DEFAULT_MODEL]
    facts, shortages = check_machine()
    for fact in facts:
        say(fact)
    for shortage in shortages:
        warn(shortage)
    for name in arguments.collection:
        fetch_collection(name)
    for model in models:
        with_progress(warm_caches(Settings(model=model), say))
    print("Ready. The page now works without a network.")


def space_command(arguments: Namespace) -> None:
    from diet_core.deploy.space import HubSpace, assemble_space, assemble_static_space

    if arguments.live and not arguments.static:
        raise DietError("--live is for the static site. Add --static, or leave out --live.")
    space = HubSpace(
        arguments.name,
        arguments.hardware,
        arguments.private,
        arguments.update,
        # A static Space hands its secrets to every visitor's browser.
        "" if arguments.static else os.environ.get("DIET_PASSWORD", ""),
        arguments.static,
    )
    with tempfile.TemporaryDirectory(dir=scratch_folder()) as scratch:
        folder = arguments.out or Path(scratch, "space")
        if arguments.static:
            assemble_static_space(folder, arguments.live)
        else:
            assemble_space(folder)
        say(space.describe(folder))
        print("Dry run: nothing was uploaded." if arguments.dry_run else space.upload(folder))
