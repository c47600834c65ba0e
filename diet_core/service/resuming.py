"""Keep each finished shard's result beside the output, so that a killed job goes on from there."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from diet_core.errors import DietError
from diet_core.service.index import Shard
from diet_core.version import __version__


@dataclass(frozen=True)
class Checkpoints:
    """Files that are named by all that their content follows from."""

    folder: Path
    job: str

    def file_of(self, first_row: int, shard: Shard) -> Path:
        """Return the place for a shard's result. If it exists, an earlier attempt finished it."""
        status = shard.path.stat()
        source = (shard.path.resolve(), first_row, status.st_size, status.st_mtime_ns)
        return self.folder / hashlib.sha256(ascii((self.job, source)).encode()).hexdigest()


@contextmanager
def checkpoints_for(out: Path, job: str, *arrays: np.ndarray) -> Iterator[Checkpoints]:
    """Yield the checkpoints of a job with these arrays. They are deleted once it has succeeded."""
    folder = out.resolve().with_name(f".{out.resolve().name}.diet-unfinished")
    folder.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256(b"".join(each.tobytes() for each in arrays)).hexdigest()
    lock, is_finished = FileLock(folder / "lock", blocking=False), False
    try:
        lock.acquire()
    except Timeout:
        raise DietError(f"Another command is writing {out}.") from None
    try:
        yield Checkpoints(folder, f"{__version__} {job} {digest}")
        is_finished = True
    except DietError as error:
        if isinstance(cause := error.__cause__, OSError):  # a checkpoint's name would say nothing
            raise DietError(f"Cannot write {out}: {cause.strerror or cause}.") from cause
        raise
    finally:
        lock.release()
        if is_finished or all(each.name == "lock" for each in folder.iterdir()):
            shutil.rmtree(folder, ignore_errors=True)
