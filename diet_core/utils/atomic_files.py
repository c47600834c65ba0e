"""Write files and folders completely or not at all, and never overwrite one without `force`.

Each output is written as a hidden draft in its destination folder, and then renamed.
"""

import hashlib
import io
import os
import re
import shutil
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from diet_core.utils.errors import DietError
from diet_core.utils.scratch import stopping_cleanly

_HOST = hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]
_DRAFT_NAME = re.compile(rf"\.draft-{_HOST}-(?P<pid>\d+)-\w+")
# safetensors and tokenizers are written in Rust, and have the system's error only in their text.
_RUST_OS_ERROR = re.compile(r"\(os error (\d+)\)")


def require_writable_file(file: Path, *, force: bool) -> None:
    """Refuse a path that cannot be written as a file or, without `force`, that exists."""
    parent = file.resolve().parent
    if (file.exists() and not file.is_file()) or not parent.is_dir():
        raise DietError(f"Cannot write {file}. Name a file in a folder that exists.")
    if file.exists() and not force:
        raise DietError(
            f"{file} already exists and is left as it is. Choose another name, or add --force."
        )
    _require_writable(file, parent)


def require_empty_folder(folder: Path) -> None:
    """Refuse a path that holds something already, or that cannot become a folder."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise DietError(f"{folder} already exists and is left as it is. Choose a new folder.")
    _require_writable(folder, next(path for path in folder.resolve().parents if path.exists()))


def write_files(contents: Mapping[Path, str | bytes], *, force: bool) -> None:
    """Write all the files, or none. One that is replaced keeps its mode, and a link its target."""
    with ExitStack() as stack:
        drafts = {}
        for file, content in contents.items():
            drafts[file] = stack.enter_context(_draft_for(file))
            with drafts[file].open("xb") as draft:
                if file.exists():
                    shutil.copymode(file, drafts[file])
                draft.write(content.encode() if isinstance(content, str) else content)
                draft.flush()
                os.fsync(draft.fileno())  # a network drive reports a full disk only now
        for file in contents:
            require_writable_file(file, force=force)  # it may have been taken during a long job
        for file, path in drafts.items():
            path.replace(file.resolve())


@contextmanager
def atomic_file(file: Path, *, force: bool) -> Iterator[Path]:
    """Yield a draft that becomes `file` in one step, for content too large to hold in memory."""
    require_writable_file(file, force=force)
    with _draft_for(file) as draft:
        draft.touch()
        if file.exists():
            shutil.copymode(file, draft)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        require_writable_file(file, force=force)
        draft.replace(file.resolve())


@contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """Yield a draft that becomes `folder` in one step, or vanishes if writing it fails."""
    require_empty_folder(folder)
    target = folder.resolve()
    with _draft_for(folder) as draft:
        draft.mkdir()
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        # Both calls fail on a folder that someone else has filled in the meantime.
        if target.exists():
            target.rmdir()
        draft.rename(target)


def npy_bytes(embedding: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, embedding)
    return buffer.getvalue()


def _require_writable(output: Path, parent: Path) -> None:
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise DietError(f"Cannot write {output}: {parent} is not a writable folder.")


@contextmanager
def _draft_for(output: Path) -> Iterator[Path]:
    """Yield a draft's path. An OS error, such as a full disk, becomes a DietError."""
    parent = output.resolve().parent
    _remove_abandoned_drafts(parent)
    prefix = f".draft-{_HOST}-{os.getpid()}-"
    with stopping_cleanly():
        try:
            parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True) as temp:
                yield Path(temp, "draft")
        except OSError as error:
            raise DietError(f"Cannot write {output}: {error.strerror or error}.") from error
        except Exception as error:
            if number := _RUST_OS_ERROR.search(str(error)):
                raise DietError(f"Cannot write {output}: {os.strerror(int(number[1]))}.") from error
            raise


def _remove_abandoned_drafts(folder: Path) -> None:
    """Remove the drafts of this machine's processes that were killed outright."""
    for path in folder.glob(".draft-*"):
        name = _DRAFT_NAME.fullmatch(path.name)
        if name and not psutil.pid_exists(int(name["pid"])):
            shutil.rmtree(path, ignore_errors=True)
