"""Patch an index that outgrows one machine, with Dask. Each worker takes whole shards.

    pip install ".[dask]"
    python examples/takedown/patch_with_dask.py RUN INDEX OUT [--scheduler ADDRESS]

Without a scheduler, it starts two local workers. A cluster's workers need this package, and have
to see INDEX and OUT. They need no model if the run comes from `diet build`.
"""

import argparse
import shutil
from pathlib import Path

from dask.distributed import Client

import diet_core
from diet_core.takedown.index import open_index


def patch_shard(shard: Path, out: Path, run: diet_core.Run) -> None:
    """A row's result depends on that row alone, so the shards need nothing from each other."""
    out.parent.mkdir(parents=True, exist_ok=True)
    diet_core.patch(run, shard, out, force=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Patch an index with Dask.")
    for name in ("run", "index", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--scheduler", help="the address of a cluster")
    arguments = parser.parse_args()
    if arguments.out.exists():
        parser.error(f"{arguments.out} already exists")

    # OUT gets the shards under their own names, so partition folders such as tenant=a are kept.
    index = open_index(arguments.index.absolute())
    root = index.path if index.path.is_dir() else index.path.parent
    draft = arguments.out.absolute().with_name(f".{arguments.out.name}.unfinished")
    shards = [shard.path for shard in index.shards if shard.rows]
    outs = [draft / shard.relative_to(root) for shard in shards]
    shutil.rmtree(draft, ignore_errors=True)

    local = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with Client(arguments.scheduler, **{} if arguments.scheduler else local) as client:
        run = client.scatter(diet_core.load_run(arguments.run), broadcast=True)
        client.gather(client.map(patch_shard, shards, outs, run=run))
    draft.rename(arguments.out)


if __name__ == "__main__":
    main()
