import csv
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from diet_core import DietError, patch, scan
from diet_core.io.edited_model import embed_texts, load_base_model
from diet_core.takedown.rows import scan_rows
from diet_core.takedown.scanner import stored_scanner
from diet_core.utils.atomic_files import npy_bytes
from tests.takedown.conftest import BIRDS, unit

EXAMPLES = Path(__file__).parents[2] / "examples" / "takedown"
LISTS = [pa.list_(pa.float32()), pa.large_list(pa.float64()), "fixed"]


def hits(run, index):
    return sorted(hit.row for hit in scan(run, index) if hit.is_hit)


def changed(old, new):
    return [row for row in range(len(old)) if old[row].tobytes() != new[row].tobytes()]


def table_of(embeddings, kind=LISTS[0]):
    kind = pa.list_(pa.float32(), embeddings.shape[1]) if kind == "fixed" else kind
    count = len(embeddings)
    columns = {
        "id": [f"photo-{row}" for row in range(count)],
        "embedding": pa.array(embeddings.tolist(), kind),
        "views": [None, *range(2**60, 2**60 + count - 1)],
        "tags": [["a", "b"][: row % 3] for row in range(count)],
    }
    return pa.table(columns, metadata={"owner": "search"})


def shards(folder, embeddings, suffix=".npy"):
    folder.mkdir()
    for number, start in zip((2, 9, 10, 11), range(0, 200, 50), strict=True):
        if suffix == ".npy":
            np.save(folder / f"part-{number}.npy", embeddings[start : start + 50])
        else:
            pq.write_table(
                table_of(embeddings)[start : start + 50], folder / f"part-{number}{suffix}"
            )
    (folder / "._part-2.npy").write_text("macOS")
    (folder / "_SUCCESS").touch()
    return folder


def test_the_scan_lists_hits_and_then_near_misses(saved, embeddings, diet, tmp_path):
    index = shards(tmp_path / "index", embeddings)
    assert diet("scan", "--run", saved, "--index", index, "--out", tmp_path / "hits.csv") == (0, "")
    with (tmp_path / "hits.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["row", "concept", "score", "is_hit"]
    assert sorted((int(r["row"]), r["concept"]) for r in rows[:4]) == [(k, "bird") for k in BIRDS]
    assert [row["is_hit"] for row in rows] == ["1"] * 4 + ["0"] * 40
    scores = [float(row["score"]) for row in rows]
    assert scores == sorted(scores, reverse=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["hits.csv", "index"]


def test_patched_rows_are_those_of_the_edited_model(run, embeddings):
    patched = patch(run, embeddings)
    assert changed(embeddings, patched) == BIRDS
    edited = unit(embeddings[BIRDS] - 0.6 * run.metadata.text_embeddings[0])
    assert (patched[BIRDS] * edited).sum(-1).min() > 0.999
    assert (np.concatenate([patch(run, row[None]) for row in embeddings]) == patched).all()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f4", "<f8"])
def test_an_array_keeps_its_type_its_lengths_and_its_other_rows(
    run, embeddings, dtype, order, tmp_path
):
    stored = (embeddings * np.arange(1, 201)[:, None]).astype(dtype, order=order)
    stored[5], stored[6, 0], stored[7, 1] = 0, np.nan, np.inf
    paths = [tmp_path / f"{name}.npy" for name in ("index", "once", "twice")]
    np.save(paths[0], stored)
    assert hits(run, paths[0]) == BIRDS
    assert vars(patch(run, *paths[:2])) == {"rows": 200, "changed": 4, "unusable": 3}
    once = np.load(paths[1])
    assert (once.dtype, changed(stored, once)) == (stored.dtype, BIRDS)
    lengths = np.linalg.norm(once[BIRDS].astype(float), axis=1)
    np.testing.assert_allclose(lengths, np.add(BIRDS, 1), rtol=1e-3)
    assert patch(run, *paths[1:]).changed == 0
    assert paths[1].read_bytes() == paths[2].read_bytes()
    patch(run, paths[0], tmp_path / "rows.parquet", changed_only=True)
    rows = pq.read_table(tmp_path / "rows.parquet").to_pydict()
    assert rows == {"row": BIRDS, "embedding": once[BIRDS].tolist()}


@pytest.mark.parametrize("kind", LISTS, ids=str)
def test_a_table_keeps_its_other_rows_and_columns(run, embeddings, kind, tmp_path):
    table = table_of(embeddings, kind)
    if kind != "fixed":
        values = [None, [], *embeddings[2:].tolist()]
        table = table.set_column(1, "embedding", pa.array(values, kind))
    pq.write_table(table, tmp_path / "index.parquet", compression="zstd")
    patch(run, tmp_path / "index.parquet", tmp_path / "out.parquet")
    old, new = (pq.read_table(tmp_path / f"{name}.parquet") for name in ("index", "out"))
    assert new.schema.equals(old.schema, check_metadata=True)
    assert new.drop("embedding") == old.drop("embedding")
    assert [k for k in range(200) if new["embedding"][k] != old["embedding"][k]] == BIRDS
    assert pq.read_metadata(tmp_path / "out.parquet").row_group(0).column(0).compression == "ZSTD"
    patch(run, tmp_path / "index.parquet", tmp_path / "rows.parquet", changed_only=True)
    rows = pq.read_table(tmp_path / "rows.parquet")
    assert (rows["row"].to_pylist(), rows.drop("row")) == (BIRDS, new.take(BIRDS))


@pytest.mark.parametrize("flags", [["scan"], ["patch"], ["patch", "--changed-only"]])
def test_a_folder_goes_on_after_its_last_whole_shard(
    saved, embeddings, diet, flags, tmp_path, monkeypatch
):
    index = shards(tmp_path / "index", embeddings)
    command = [*flags, "--run", saved, "--index", index, "--out"]
    assert diet(*command, tmp_path / "whole.parquet")[0] == 0
    batches = []

    def interrupted(scanner, rows, *cutoffs):
        if isinstance(rows, np.memmap):  # a shard's rows, and not moved ones that are scored again
            batches.append(rows[0].tobytes())
        if len(batches) == 4:
            raise KeyboardInterrupt
        return scan_rows(scanner, rows, *cutoffs)

    monkeypatch.setattr("diet_core.takedown.rows.scan_rows", interrupted)
    assert diet(*command, tmp_path / "out.parquet")[0] == 130
    assert not (tmp_path / "out.parquet").exists()
    np.save(index / "part-9.npy", embeddings[50:100])  # so it is no longer the file that was read
    finished = [file.with_suffix("") for file in tmp_path.glob(".out*/*.json")]
    os.truncate(max(finished, key=lambda file: file.stat().st_mtime_ns), 8)  # that of part-10
    assert diet(*command, tmp_path / "out.parquet")[0] == 0
    assert batches[4:] == [embeddings[row].tobytes() for row in (50, 100, 150)]
    whole, out = (
        {p.name: p.read_bytes() for p in path.iterdir()} if path.is_dir() else path.read_bytes()
        for path in (tmp_path / "whole.parquet", tmp_path / "out.parquet")
    )
    assert (out, list(tmp_path.glob(".*"))) == (whole, [])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda rows: rows[:, :-1], "dimensions.*another model"),
        (lambda rows: -rows, "another model's"),
        (lambda rows: np.vstack([-rows[:80], rows[80:]]), "80 of its 200 rows"),
        (lambda rows: np.vstack([rows, -rows[:1]]), "1 of its 201 rows"),
        (lambda rows: npy_bytes(rows[:32]) + npy_bytes(rows[32:]), "More data follows"),
        (lambda rows: npy_bytes({"a.jpg": rows[0]}), "pickled"),
        (lambda rows: rows - rows.mean(0), "centred"),
        (lambda rows: (127 * rows).astype(np.int8), "int8"),
        (lambda rows: rows[0], "shape"),
        (lambda rows: rows[:0], "no rows"),
        (lambda rows: table_of(rows).rename_columns(["id", "vector", "a", "b"]), "only id, vector"),
        (lambda rows: pa.table({"embedding": ["[0.1]"]}), "string"),
        (lambda rows: pa.table({"embedding": [[0.1, 0.2], [0.1]]}), "row 1 has 1"),
        (lambda rows: b"PK\x03\x04", "neither"),
        (lambda rows: b"\x93NUMPY\x01", "damaged"),
        (lambda rows: b"PAR1 cut short", "damaged"),
    ],
)
@pytest.mark.parametrize("command", ["scan", "patch"])
def test_an_index_that_does_not_fit_is_refused(
    saved, embeddings, diet, make, message, command, tmp_path
):
    content, path = make(embeddings), tmp_path / "index.npy"
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        np.save(path, content) if isinstance(content, np.ndarray) else pq.write_table(content, path)
    status, output = diet(command, "--run", saved, "--index", path, "--out", tmp_path / "out")
    assert (status, bool(re.search(f"index.npy.*{message}", output))) == (1, True), output
    assert list(tmp_path.iterdir()) == [path]


def test_no_output_can_cost_the_index_its_rows(run, embeddings, tmp_path):
    pq.write_table(table_of(embeddings), index := tmp_path / "index.parquet")
    with pytest.raises(DietError, match="the index itself"):
        patch(run, index, index, changed_only=True, force=True)
    with pytest.raises(DietError, match="inside the index"):
        patch(run, tmp_path, tmp_path / "patched")
    assert patch(run, index, index, force=True).changed == 4
    assert len(pq.read_table(index)) == 200


def test_an_edit_that_moves_every_picture_can_be_scanned_for_but_not_patched(tiny_run):
    pictures = tiny_run.metadata.image_embeddings
    assert set(hits(tiny_run, pictures)) >= set(tiny_run.metadata.rows("shot"))
    with pytest.raises(DietError, match="DIET moves every picture"):
        patch(tiny_run, pictures)


@pytest.mark.slow
def test_dask_gives_the_same_rows_on_two_workers(run, saved, embeddings, tmp_path, monkeypatch):
    table = table_of(embeddings).append_column("tenant", [["a", "b"] * 100])
    pq.write_to_dataset(table, index := tmp_path / "index", partition_cols=["tenant"])
    patch(run, index, tmp_path / "ours")
    script = EXAMPLES / "patch_with_dask.py"
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLES.parents[1]))  # the package need not be installed
    subprocess.run([sys.executable, script, saved, index, tmp_path / "dask"], check=True)
    before, ours, theirs = (pq.read_table(tmp_path / name) for name in ("index", "ours", "dask"))
    assert theirs == ours != before
    assert theirs.drop("embedding") == before.drop("embedding")


@pytest.mark.slow
def test_faiss_serves_the_upserted_rows(run, saved, embeddings, tmp_path, monkeypatch):
    index = shards(tmp_path / "index", embeddings, ".parquet")
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLES.parents[1]))
    patch(run, index, rows := tmp_path / "rows.parquet", changed_only=True)
    script = EXAMPLES / "serve_with_faiss.py"
    output = subprocess.check_output(
        [sys.executable, script, saved, index, rows, "house"], text=True
    )
    query = embed_texts(load_base_model(run), run.result.edit, ["house"])[0]
    best = np.argsort(-patch(run, embeddings) @ query)[:16]
    assert output.split()[1:] == list(map(str, best))


def test_ruling_rows_out_early_changes_no_line_of_the_scan(run, embeddings):
    scanner = stored_scanner(run)
    values = embeddings @ scanner.directions.T - scanner.offsets
    for concept, name in enumerate(run.metadata.concepts):
        scores = values[:, scanner.concepts == concept].min(1)
        best = np.argsort(-scores)[: (scores >= 0).sum() + 20]
        listed = [hit for hit in scan(run, embeddings) if hit.concept == name]
        assert [hit.row for hit in listed] == best.tolist()
        np.testing.assert_allclose([hit.score for hit in listed], scores[best], atol=1e-5)
