"""Write a file or a folder whole or not at all, through a hidden draft beside it."""

import hashlib
import os
import re
import shutil
import signal
import socket
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

import psutil

from diet_core.errors import DietError

_HOST = hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]
_DRAFT_NAME = re.compile(rf"\.draft-{_HOST}-(?P<pid>\d+)-[0-9a-f]{{32}}")


def require_empty_folder(folder: Path) -> None:
    """Refuse a place that holds something already, or that cannot become a folder."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise DietError(f"{folder} already exists and is left as it is. Choose a new folder.")
    parent = next(path for path in folder.resolve().parents if path.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise DietError(f"Cannot write {folder}: {parent} is not a writable folder.")


@contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """Yield a draft that becomes `folder` in one step, or vanishes if writing it fails."""
    require_empty_folder(folder)
    target = folder.resolve()
    try:
        with _draft_beside(target) as draft:
            draft.mkdir(parents=True)
            yield draft
            # Both calls fail on a folder that someone else has filled in the meantime.
            if target.exists():
                target.rmdir()
            draft.rename(target)
    except OSError as error:
        raise DietError(f"Cannot write {folder}: {error.strerror or error}.") from error


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace a file in one step, so that no reader ever finds half of it."""
    with _draft_beside(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        draft.replace(path)


@contextmanager
def _draft_beside(target: Path) -> Iterator[Path]:
    _remove_abandoned_drafts(target.parent)
    draft = target.with_name(f".draft-{_HOST}-{os.getpid()}-{uuid.uuid4().hex}")
    with _unwinding_on_sigterm():
        try:
            yield draft
        finally:
            _remove(draft)


class _Terminated(BaseException):
    """SIGTERM, raised so that `finally` blocks run."""


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """Let the block clean up before SIGTERM ends the process, which Python does at once."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def unwind(*_: object) -> NoReturn:
        raise _Terminated

    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    except _Terminated:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
        # A container's first process ignores the signal's default action.
        raise SystemExit(128 + signal.SIGTERM) from None
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _remove_abandoned_drafts(folder: Path) -> None:
    """Remove the drafts of this machine's processes that were killed outright."""
    for path in folder.glob(".draft-*"):
        name = _DRAFT_NAME.fullmatch(path.name)
        if name and not psutil.pid_exists(int(name["pid"])):
            _remove(path)


def _remove(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft, ignore_errors=True)
    else:
        with suppress(OSError):
            draft.unlink()
