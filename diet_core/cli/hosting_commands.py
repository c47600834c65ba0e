"""The commands that serve the page or get a machine ready to: serve, prepare, site, space."""

import os
import tempfile
from argparse import Namespace
from importlib import import_module
from pathlib import Path

from diet_core.atomic_files import atomic_folder
from diet_core.cli.console import say, warn, with_progress
from diet_core.cli.dataset_flags import fetch_collection
from diet_core.config.model_names import DEFAULT_MODEL, offered_models
from diet_core.config.paths import APP
from diet_core.config.settings import Settings
from diet_core.deploy.machine import check_machine
from diet_core.deploy.space import HubSpace, assemble_space, assemble_static_space
from diet_core.deploy.warming import warm_caches
from diet_core.scratch import scratch_folder
from diet_core.site.writing import write_site


def serve_command(arguments: Namespace) -> None:
    if arguments.room:
        os.environ["DIET_ROOM"] = "1"
    # By name, because a wheel installs app/ as diet_app.
    server = import_module(f"{APP.name}.server")
    server.serve(server.build())


def prepare_command(arguments: Namespace) -> None:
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


def site_command(arguments: Namespace) -> None:
    with atomic_folder(arguments.out) as draft:
        write_site(draft)
    print(f"Open {arguments.out / 'index.html'} in a browser, or put the folder on any web server.")


def space_command(arguments: Namespace) -> None:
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
        (assemble_static_space if arguments.static else assemble_space)(folder)
        say(space.describe(folder))
        print("Dry run: nothing was uploaded." if arguments.dry_run else space.upload(folder))
