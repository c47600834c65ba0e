"""Patch a Parquet index that outgrows one machine, with Dask.

    pip install ".[dask]"
    python examples/takedown/patch_with_dask.py RUN INDEX OUT [--scheduler ADDRESS]

Without a scheduler, it starts two local workers. A cluster's workers need this package, and have
to see INDEX and OUT. They need no model if the run comes from `diet build`.
"""

import argparse
from pathlib import Path

import dask.dataframe
import numpy as np
import pandas as pd
import pyarrow.dataset
from dask.distributed import Client

import diet_core


def patch_partition(rows: pd.DataFrame, run: diet_core.Run) -> pd.DataFrame:
    """A row's result depends on that row alone, so any partitioning gives the same index."""
    has_embedding = rows["embedding"].str.len() > 0
    if has_embedding.any():
        patched = diet_core.patch(run, np.stack(rows["embedding"][has_embedding]))
        column = rows["embedding"].to_numpy(copy=True)
        positions = np.flatnonzero(has_embedding)
        for position, embedding in zip(positions, np.asarray(patched), strict=True):
            column[position] = embedding
        return rows.assign(embedding=column)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description="Patch a Parquet index with Dask.")
    for name in ("run", "index", "out"):
        parser.add_argument(name)
    parser.add_argument("--scheduler", help="the address of a cluster")
    arguments = parser.parse_args()
    if Path(arguments.out).exists():
        parser.error(f"{arguments.out} already exists")

    local = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with Client(arguments.scheduler, **{} if arguments.scheduler else local) as client:
        run = client.scatter(diet_core.load_run(arguments.run), broadcast=True)
        # With nullable types, a column of integers with gaps does not become one of floats.
        index = dask.dataframe.read_parquet(arguments.index, dtype_backend="numpy_nullable")
        patched = index.map_partitions(patch_partition, run, meta=index)
        schema = pyarrow.dataset.dataset(arguments.index).schema
        patched.to_parquet(arguments.out, schema=schema, write_index=False)


if __name__ == "__main__":
    main()
