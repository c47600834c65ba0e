"""Keep the results of finished shards, so that a job that was killed goes on after them."""

import hashlib
import json
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from diet_core.takedown.index import Index, Shard
from diet_core.utils.atomic_files import atomic_file, write_files
from diet_core.utils.errors import DietError
from diet_core.utils.progress import Work
from diet_core.version import __version__

ShardStep = Callable[[Shard, Path], Work[Counter[str]]]  # writes a file, and returns counts of rows


@dataclass(frozen=True)
class Checkpoints:
    """A job's folder. Each file in it is named by a hash of all that went into it."""

    folder: Path
    job: str

    def for_each_shard(
        self, name: str, index: Index, step: ShardStep
    ) -> Work[tuple[dict[Shard, Path], dict[Shard, Counter[str]]]]:
        """Take a step on each shard, and return the files that it wrote and its counts."""
        files, counts = {}, {}
        for shard in index.shards:
            status = shard.path.stat()
            inputs = (self.job, name, shard.path.resolve(), shard.first_row, status.st_size)
            digest = hashlib.sha256(ascii((inputs, status.st_mtime_ns)).encode())
            files[shard] = self.folder / digest.hexdigest()
            counts[shard] = yield from _once(step, shard, files[shard])
        return files, counts


@contextmanager
def checkpoints_for(out: Path, *arrays: np.ndarray) -> Iterator[Checkpoints]:
    """Yield a job's checkpoints, and delete them on success. `arrays` are the job's parameters."""
    folder = out.resolve().with_name(f".{out.resolve().name}.diet-unfinished")
    folder.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
    lock, is_worth_keeping = FileLock(folder / "lock", blocking=False), True
    try:
        lock.acquire()
    except Timeout:
        raise DietError(f"Another command is writing {out}.") from None
    try:
        yield Checkpoints(folder, f"{__version__} {digest}")
        is_worth_keeping = False
    except DietError as error:
        is_worth_keeping = len(list(folder.glob("*.json"))) > 1  # as when one shard is damaged
        if isinstance(cause := error.__cause__, OSError):  # name the output, not a checkpoint
            raise DietError(f"Cannot write {out}: {cause.strerror or cause}.") from cause
        raise
    finally:
        lock.release()
        if not is_worth_keeping or all(file.name == "lock" for file in folder.iterdir()):
            shutil.rmtree(folder, ignore_errors=True)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _once(step: ShardStep, shard: Shard, file: Path) -> Work[Counter[str]]:
    """Take a step, unless an earlier attempt left its file whole."""
    receipt = file.with_suffix(".json")
    with suppress(FileNotFoundError, ValueError):
        digest, counts = json.loads(receipt.read_bytes())
        if digest == sha256_of(file):
            return Counter(counts)
    with atomic_file(file, force=True) as draft:
        counts = yield from step(shard, draft)
    write_files({receipt: json.dumps([sha256_of(file), counts])}, force=True)
    return counts
