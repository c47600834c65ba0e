"""Serve a takedown from FAISS: upsert the changed rows, and embed queries with the edited model.

    pip install ".[faiss]"
    python examples/takedown/serve_with_faiss.py RUN INDEX CHANGED.parquet QUERY...

CHANGED.parquet is what `diet patch --changed-only` wrote for that index.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import faiss
import numpy as np
import pyarrow.parquet as pq

from diet_core.takedown.index import open_index

RESULTS = 16


def add(store: faiss.Index, ids: np.ndarray, embeddings: np.ndarray) -> None:
    vectors = np.array(embeddings, np.float32)
    faiss.normalize_L2(vectors)  # so that the inner product is the cosine
    store.add_with_ids(vectors, ids)


def embed_queries(run: str, queries: list[str]) -> np.ndarray:
    """A real service keeps the output of `diet export` loaded for this."""
    with tempfile.TemporaryDirectory() as folder:
        text, out = Path(folder, "queries.txt"), Path(folder, "queries.npy")
        text.write_text("\n".join(queries), "utf-8")
        flags = ["--run", run, "--text", str(text), "--out", str(out)]
        command = [sys.executable, "-m", "diet_core.cli", "embed", *flags]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return np.load(out)


def main() -> None:
    parser = argparse.ArgumentParser(description="Search a FAISS index after a takedown.")
    for name in ("run", "index", "changed"):
        parser.add_argument(name)
    parser.add_argument("queries", nargs="+")
    arguments = parser.parse_args()

    # The store as it was before the takedown. A row's number is its id, so the shards have to be
    # read in DIET Lab's order. Other readers put part-10 before part-2.
    queries = embed_queries(arguments.run, arguments.queries)
    store = faiss.IndexIDMap2(faiss.IndexFlatIP(queries.shape[1]))
    for first_row, shard in open_index(arguments.index).numbered_shards():
        for start, embeddings in shard.batches():
            if (present := np.flatnonzero(np.isfinite(embeddings).all(1) & embeddings.any(1))).size:
                add(store, first_row + start + present, embeddings[present])

    changed = pq.read_table(arguments.changed)
    if len(changed):
        ids = changed.column(0).to_numpy()  # `row`, unless the index has a column of that name
        store.remove_ids(ids)
        add(store, ids, np.stack(changed["embedding"].to_numpy()))

    _, rankings = store.search(queries, RESULTS)
    for query, rows in zip(arguments.queries, rankings, strict=True):
        print(f"{query}:", *rows[rows >= 0])


if __name__ == "__main__":
    main()
