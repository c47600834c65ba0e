"""This process's temporary folder, which goes when it ends, or after a kill at the next start."""

import atexit
import os
import shutil
import signal
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NoReturn

from filelock import FileLock

_PREFIX = "diet-scratch-"
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

# A lock dies with its process. A process's number says nothing: in a container it is always 1.
_held: dict[Path, FileLock] = {}


@cache
def scratch_folder() -> Path:
    """Return a folder for what must not outlive this process, which only its user can read."""
    sweep_scratch()
    folder = Path(tempfile.gettempdir()).resolve() / f"{_PREFIX}{uuid.uuid4().hex[:16]}"
    _held[folder] = _lock_of(folder)
    _held[folder].acquire()
    folder.mkdir(mode=0o700)
    atexit.register(_remove_own)
    return folder


def sweep_scratch() -> None:
    """Delete the folders of processes that were killed outright."""
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        folder = path.with_suffix("")
        # It is in use, or another user's.
        with suppress(OSError):
            if path.is_dir():
                _remove(folder, _lock_of(folder))


def keep_scratch_fresh() -> None:
    """Tell the system's cleaner of old temporary files that the folder is in use."""
    for folder, lock in list(_held.items()):
        with suppress(OSError):
            os.utime(folder)
            os.utime(lock.lock_file)


class _Stopped(BaseException):
    """A signal, raised so that `finally` blocks run."""


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Clean up before SIGTERM or a closed terminal ends the process, which Python does at once."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    unhandled = [each for each in _STOP_SIGNALS if signal.getsignal(each) == signal.SIG_DFL]
    if not (is_main_thread and unhandled):
        yield
        return

    def handle_with(handler: signal.Handlers) -> None:
        for each in unhandled:
            signal.signal(each, handler)

    def unwind(number: int, _: object) -> NoReturn:
        handle_with(signal.SIG_IGN)  # or a second signal would cut the clean-up short
        raise _Stopped(number)

    for each in unhandled:
        signal.signal(each, unwind)
    try:
        yield
    except _Stopped as stopped:
        (number,) = stopped.args
        _remove_own()
        handle_with(signal.SIG_DFL)
        signal.raise_signal(number)
        os._exit(128 + number)  # a container's first process ignores the signal's default action
    finally:
        handle_with(signal.SIG_DFL)


def _lock_of(folder: Path) -> FileLock:
    return FileLock(folder.with_suffix(".lock"), blocking=False, thread_local=False)


def _remove_own() -> None:
    while _held:
        with suppress(OSError):
            _remove(*_held.popitem())


def _remove(folder: Path, lock: FileLock) -> None:
    lock.acquire()
    try:
        # Renamed first, since other threads may still be writing into it.
        with suppress(OSError):
            folder.rename(folder.with_suffix(".gone"))
        for each in (folder.with_suffix(".gone"), folder):
            shutil.rmtree(each, ignore_errors=True)
    finally:
        lock.release(force=True)
    Path(lock.lock_file).unlink(missing_ok=True)
