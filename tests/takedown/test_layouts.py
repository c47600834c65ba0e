"""Indexes as other tools write them. A patch keeps every other row and value, or refuses."""

import datetime as dt
import shutil
from decimal import Decimal

import deltalake
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from diet_core import DietError, audit_run, patch, scan
from diet_core.takedown import parquet_files
from diet_core.utils.errors import DietWarning
from tests.takedown.conftest import BIRDS
from tests.takedown.test_scan_and_patch import hits, shards, table_of

ROWS = range(200)
ARROW_COLUMNS = {
    "row": pa.array([f"shelf {k % 7}" for k in ROWS]),
    "view": pa.array([f"a text of over twelve bytes, {k}" for k in ROWS], pa.string_view()),
    "large": pa.array([None if k % 3 else 2**62 + k for k in ROWS]),
    "unsigned": pa.array([2**64 - 1 - k for k in ROWS], pa.uint64()),
    "price": pa.array([Decimal(k) / 100 for k in ROWS], pa.decimal128(20, 2)),
    "expires": pa.array([dt.datetime(9999 if k % 2 else 2030, 12, 31) for k in ROWS]),
    "zoned": pa.array(ROWS, pa.timestamp("ms", "Asia/Tokyo")),
    "kind": pa.array(["abc"[k % 3] for k in ROWS]).dictionary_encode(),
    "nested": pa.array([{"tags": ["a"] * (k % 3), "embedding": [k / 2]} for k in ROWS]),
    "pairs": pa.array([[("k", k)] for k in ROWS], pa.map_(pa.string(), pa.int16())),
    "nothing": pa.nulls(200),
}
SHARD_NAMES = [
    "part-{}.parquet",
    "{}_0",
    "{}.snappy.PARQ",
    "in {0}/año #{0}.pq",
    "_day={}/a.parquet",
]
DUCKDB_COLUMNS = """*, to_days(id::int) as age, md5(id::text)::uuid as key, '{}'::json as extra,
    '01:02:03+02'::timetz as opens, timestamp '9999-12-31' as expires, [to_days(id::int)] as ages"""


def read(path):
    return pq.read_table(path, coerce_int96_timestamp_unit="us", partitioning=None)


def by_duckdb(path, columns="* exclude (embedding)", where="true"):
    """Return types and values as texts, by a reader that shares no code with Arrow."""
    files = str(path / "**" / "*.parquet" if path.is_dir() else path)
    rows = duckdb.sql(f"select {columns} from read_parquet('{files}') where {where} order by id")
    names = sorted(rows.columns)
    texts = rows.project(", ".join(f'typeof("{name}"), "{name}"::text' for name in names))
    return names, texts.fetchall()


@pytest.mark.parametrize("seed", range(30))
def test_a_patch_changes_the_hits_and_nothing_else(run, embeddings, seed, tmp_path):
    random = np.random.default_rng(seed)

    def choose(*options):
        return options[random.integers(len(options))]

    stored = embeddings.astype(choose(np.float16, np.float32, np.float64))
    item = pa.field("item", pa.from_numpy_dtype(stored.dtype), choose(True, False))
    kind = choose(pa.list_(item), pa.large_list(item), pa.list_(item, stored.shape[1]))
    missing = choose([], [0, 52, 198])
    columns = {name: ARROW_COLUMNS[name] for name in ARROW_COLUMNS if random.random() < 0.5}
    columns |= {"id": pa.array(ROWS)}
    columns["embedding"] = pa.array([None if k in missing else stored[k] for k in ROWS], kind)
    table = pa.table(columns).select(random.permutation(len(columns)).tolist())
    options = {
        "compression": choose("none", "snappy", "zstd", "gzip", "lz4"),
        "row_group_size": choose(7, 60, None),
        "data_page_version": choose("1.0", "2.0"),
        "data_page_size": choose(256, None),
        "use_dictionary": choose(True, False),
        "write_page_index": choose(True, False),
        "write_page_checksum": choose(True, False),
        "use_deprecated_int96_timestamps": choose(True, False),
        "store_schema": choose(True, False),
    }
    cuts = [0, *sorted(random.choice([0, 4, 51, 120, 180], choose(0, 2, 11))), 200]
    pattern = choose(*SHARD_NAMES)
    names = [pattern.format(number) for number in range(len(cuts) - 1)]
    for name, start, end in zip(names, cuts, cuts[1:], strict=False):
        (tmp_path / "index" / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table[start:end], tmp_path / "index" / name, **options)

    counts = patch(run, tmp_path / "index", tmp_path / "out")
    assert vars(counts) == {"rows": 200, "changed": 4, "unusable": len(missing)}
    old, new = (
        pa.concat_tables([read(tmp_path / side / name) for name in names])
        for side in ("index", "out")
    )
    expected = old.to_pylist()
    for row in BIRDS:
        expected[row]["embedding"] = patch(run, stored[[row]])[0].tolist()
    assert (new.to_pylist(), new.schema) == (expected, old.schema)
    for name, start, end in zip(names, cuts, cuts[1:], strict=False):
        before, after = ((tmp_path / side / name).read_bytes() for side in ("index", "out"))
        assert (before != after) == any(start <= row < end for row in BIRDS)

    patch(run, tmp_path / "index", tmp_path / "changed.parquet", changed_only=True)
    changed = read(tmp_path / "changed.parquet")
    assert changed["diet_row" if "row" in columns else "row"].to_pylist() == BIRDS
    assert changed.select(old.column_names).to_pylist() == [expected[row] for row in BIRDS]


@pytest.mark.parametrize("is_partitioned", [False, True])
@pytest.mark.parametrize("writer", ["pandas", "polars", "polars arrays", "duckdb"])
def test_what_common_tools_write_by_default_is_patched(
    run, embeddings, writer, is_partitioned, tmp_path
):
    tenants = ["a/b" if k % 2 else "c d" for k in ROWS]
    frame = pd.DataFrame({"id": ROWS, "embedding": list(embeddings), "tenant": tenants})
    index, out, changed = (tmp_path / f"{name}.parquet" for name in ("index", "out", "changed"))
    keys = ["tenant"] if is_partitioned else None
    if writer == "pandas":
        frame.assign(seen=pd.Timestamp("2026-01-01 00:00:00.000000001")).to_parquet(
            index, partition_cols=keys
        )
    elif writer == "duckdb":
        options = "(format parquet, partition_by tenant)" if keys else ""
        duckdb.sql(f"copy (select {DUCKDB_COLUMNS} from frame) to '{index}' {options}")
    else:
        table = pl.from_pandas(frame).with_columns(kind=pl.col("tenant").cast(pl.Categorical))
        if writer == "polars arrays":
            array = pl.col("embedding").list.to_array(embeddings.shape[1])
            table = table.with_columns(array, hash=pl.col("id").cast(pl.Int128))
        table.write_parquet(index, partition_by=keys)

    assert patch(run, index, out).changed == 4
    assert by_duckdb(out) == by_duckdb(index)
    files = str(out / "**" / "*.parquet" if keys else out)
    found = duckdb.sql(f"select embedding from read_parquet('{files}') order by id").fetchall()
    assert np.array_equal(np.squeeze(found), patch(run, embeddings))
    if writer != "duckdb":  # Polars cannot read an INTERVAL
        old, new = (pl.read_parquet(path).sort("id").drop("embedding") for path in (index, out))
        assert new.equals(old)
    patch(run, index, changed, changed_only=True)
    assert by_duckdb(changed, '* exclude ("row")') == by_duckdb(out, "*", f"id in {BIRDS}")


def test_changed_rows_keep_the_keys_that_are_no_columns(run, embeddings, tmp_path):
    for folder, first in (("year=2025/shop=007", 0), ("year=2026/shop=12", 100)):
        ids = pd.RangeIndex(5000 + first, 5100 + first, name="photo_id")
        (tmp_path / "index" / folder).mkdir(parents=True)
        frame = pd.DataFrame({"embedding": list(embeddings[first : first + 100])}, index=ids)
        frame.to_parquet(tmp_path / "index" / folder / "part.parquet")
    patch(run, tmp_path / "index", tmp_path / "changed.parquet", changed_only=True)
    assert read(tmp_path / "changed.parquet").drop("embedding").to_pydict() == {
        "row": BIRDS,
        "photo_id": [5000 + row for row in BIRDS],
        "year": [2025, 2025, 2025, 2026],
        "shop": ["007", "007", "007", "12"],
    }


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (pa.array(ROWS, pa.timestamp("ns")), None, "nanoseconds"),
        (pa.array([2**62 + 1] * 200), [0.5] * 200, "column extra would change as double"),
        (pa.array(ROWS), ["a"] * 200, "columns differ"),
    ],
)
def test_changed_rows_are_refused_if_a_value_would_change(
    run, embeddings, first, second, message, tmp_path
):
    (index := tmp_path / "index").mkdir()
    for name, extra in {"a": first, "b": second or first}.items():
        table = pa.table({"embedding": list(embeddings), "extra": extra})
        pq.write_table(table, index / name, use_deprecated_int96_timestamps=True)
    with pytest.raises(DietError, match=message):
        patch(run, index, tmp_path / "changed.parquet", changed_only=True)
    assert not (tmp_path / "changed.parquet").exists()


@pytest.mark.parametrize("spoilt", ["_copy_chunk", "_encode_chunk"])
def test_a_copy_that_differs_elsewhere_is_not_published(
    run, embeddings, spoilt, tmp_path, monkeypatch
):
    pq.write_table(table_of(embeddings), index := tmp_path / "index.parquet", compression="none")
    original = getattr(parquet_files, spoilt)

    def with_a_wrong_byte(*arguments):
        list(original(*arguments) or ())
        arguments[-1].seek(-1, 1)
        arguments[-1].write(b"\x07")
        return ()

    monkeypatch.setattr(parquet_files, spoilt, with_a_wrong_byte)
    with pytest.raises(DietError, match="differed from it"):
        patch(run, index, tmp_path / "out.parquet")
    assert list(tmp_path.iterdir()) == [index]


def test_linked_empty_and_failed_shards_are_all_part_of_an_index(run, embeddings, tmp_path):
    index = shards(tmp_path / "index", embeddings, ".parquet")
    (tmp_path / "disk").mkdir()
    shutil.move(index / "part-11.parquet", tmp_path / "disk" / "000000_0")
    (index / "part-11").symlink_to("../disk")
    pd.DataFrame().to_parquet(index / "part-12.parquet")
    pd.DataFrame({"id": ["x", "y"], "embedding": None}).to_parquet(index / "part-13.parquet")
    pd.DataFrame({"id": ["z"], "embedding": [[]]}).to_parquet(index / "part-14.parquet")
    (index / "README.md").write_text("Our photos")
    with pytest.warns(DietWarning, match=r"Left out.*README.md"):
        assert hits(run, index) == BIRDS
    (index / "README.md").unlink()
    assert vars(patch(run, index, tmp_path / "out")) == {"rows": 203, "changed": 4, "unusable": 3}
    assert len(read(tmp_path / "out" / "part-11" / "000000_0")) == 50
    assert patch(run, index, tmp_path / "changed.parquet", changed_only=True).changed == 4
    with pytest.raises(DietError, match="inside the index"):
        patch(run, index, tmp_path / "disk" / "patched")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("2026", "../unmounted", "2026 is a link to .*not there"),
        ("again", ".", "again is a link to a folder that it lies in"),
        ("part-3.parquet.gz", b"\x1f\x8b\x08\0", "part-3.parquet.gz.*neither"),
        ("part-3.npy", b"", "part-3.npy.*neither"),
        ("metadata/v1.metadata.json", b"{}", "Iceberg"),
        ("old/.hoodie/hoodie.properties", b"", "old is a Hudi"),
    ],
)
def test_a_folder_that_cannot_be_read_whole_is_refused(
    run, embeddings, name, content, message, tmp_path
):
    path = shards(tmp_path / "index", embeddings) / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(content) if isinstance(content, str) else path.write_bytes(content)
    with pytest.raises(DietError, match=message):
        scan(run, tmp_path / "index")


def test_another_models_rows_are_counted_though_each_has_its_own_file(run, embeddings, tmp_path):
    for row in range(12):
        np.save(tmp_path / f"{row}.npy", embeddings[[row]] * (-1 if row in (2, 10) else 1))
    for command in (scan, lambda run, index: audit_run(run, index=index)):
        with pytest.raises(DietError, match=r"2 of its 12 rows, in “2.npy” and “10.npy”"):
            command(run, tmp_path)


@pytest.mark.parametrize("part", [".", "tenant=a"])
def test_a_delta_table_is_refused_by_name(run, embeddings, part, tmp_path):
    table = pa.table({"id": ROWS, "embedding": list(embeddings), "tenant": ["a"] * 200})
    deltalake.write_deltalake(tmp_path, table, partition_by=["tenant"])
    deltalake.DeltaTable(tmp_path).delete("id < 100")
    with pytest.raises(DietError, match="a Delta table"):
        scan(run, tmp_path / part)


@pytest.mark.parametrize("make", [torch.from_numpy, np.ndarray.tolist, pd.DataFrame])
@pytest.mark.parametrize("command", [scan, patch, lambda run, index: audit_run(run, index=index)])
def test_rows_of_another_type_are_refused(run, embeddings, make, command):
    with pytest.raises(DietError, match=f"not a {type(make(embeddings)).__name__}"):
        command(run, make(embeddings))
