"""Scan and patch a million rows of 512, beside a plain copy of the same file."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.quality.service.edits import Service
from benchmarks.quality.takedown.policies import REAL_CONCEPTS, write_policy
from benchmarks.registry import Table, Workplace, benchmark
from diet_core import build, patch, save_run
from diet_core.records.run import Run
from diet_core.takedown.index import open_index
from diet_core.takedown.scanner import scanner_of
from diet_core.takedown.scanning import write_scan
from diet_core.utils.progress import drain

MODEL = "ViT-B-32-quickgelu/openai"
SIZES = (100_000, 1_000_000)
_NOISE = 0.003  # so that no two rows are equal, which Parquet would compress away
_TURNS = 3
# In a process of its own, since a child starts with the peak of the one that forks it.
_PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


@benchmark
def scale(place: Workplace) -> Table:
    real = Service(MODEL, place, is_whole=True).before.images
    table = [["Job", "100,000 rows", "1,000,000 rows", "× the smaller", "× the copy", "Memory"]]
    with tempfile.TemporaryDirectory(dir=place.folder) as scratch:
        folder = Path(scratch)
        run = build(write_policy(folder / "policy.toml", MODEL, REAL_CONCEPTS, place.photos))
        save_run(run, folder / "run")
        for suffix, copy in ((".npy", _copy_array), (".parquet", _copy_table)):
            files = [_write_index(folder / f"{rows}{suffix}", real, rows) for rows in SIZES]
            jobs: dict[str, Callable[..., object]]
            jobs = {"copy": copy, "scan": partial(_scan, run), "patch": partial(patch, run)}
            small, large = (_seconds(jobs, file, folder / f"out{suffix}") for file in files)
            for job in jobs:
                ratios = (f"{large[job] / base:.1f}" for base in (small[job], large["copy"]))
                memory = "–" if job == "copy" else _memory(job, files[-1], folder)
                times = (f"{seconds[job]:.2f} s" for seconds in (small, large))
                table.append([f"{job.capitalize()}, `{suffix}`", *times, *ratios, memory])
            for file in files:
                file.unlink()
    return table


def _write_index(path: Path, real: np.ndarray, rows: int) -> Path:
    generator = np.random.default_rng(0)
    embeddings = real[generator.integers(len(real), size=rows)]
    for part in np.array_split(embeddings, 100):
        part += _NOISE * generator.standard_normal(part.shape, np.float32)
    if path.suffix == ".npy":
        np.save(path, embeddings)
    else:
        column = pa.FixedSizeListArray.from_arrays(embeddings.ravel(), embeddings.shape[1])
        pq.write_table(pa.table({"id": np.arange(rows), "embedding": column}), path)
    return path


def _copy_array(source: Path, out: Path) -> None:
    np.save(out, np.load(source))


def _copy_table(source: Path, out: Path) -> None:
    pq.write_table(pq.read_table(source), out)


def _scan(run: Run, source: Path, out: Path) -> None:
    scanner = drain(scanner_of(run))
    drain(write_scan(scanner, run.metadata.concepts, open_index(source), out, force=False))


def _seconds(jobs: dict[str, Callable[..., object]], source: Path, out: Path) -> dict[str, float]:
    """Return each job's median. They take turns, and none inherits another's unwritten pages."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(_TURNS):
        for name, job in jobs.items():
            os.sync()
            started = time.perf_counter()
            job(source, out)
            times[name].append(time.perf_counter() - started)
            out.unlink()
    return {name: statistics.median(turns) for name, turns in times.items()}


def _memory(job: str, index: Path, folder: Path) -> str:
    out = folder / f"out{index.suffix}"
    command = [
        sys.executable,
        "-m",
        "diet_core.cli",
        job,
        "--run",
        folder / "run",
        "--index",
        index,
    ]
    kilobytes = subprocess.check_output(
        [sys.executable, "-c", _PEAK, *map(str, command), "--out", str(out)]
    )
    out.unlink()
    return f"{int(kilobytes) * 1024 / 1e9:.2f} GB"
