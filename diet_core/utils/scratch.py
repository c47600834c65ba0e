"""This process's temporary folder. It is deleted on exit or, after a kill, at the next start."""

import atexit
import os
import shutil
import signal
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NoReturn

from filelock import FileLock

from diet_core.utils.concurrency import fork_safe_lock

_PREFIX = "diet-scratch-"
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

# A folder is in use while its lock is held. A process id cannot tell: in a container it is 1.
_held: dict[Path, FileLock] = {}
_making = fork_safe_lock()


def scratch_folder() -> Path:
    """Return a folder for what must not outlive this process, which only its user can read.

    It is made again if something has deleted it.
    """
    with _making:
        folder = _scratch_path()
        if lock := _held.get(folder):  # not once the process is stopping
            if not (lock.is_locked and os.path.exists(lock.lock_file)):
                lock.release(force=True)
                lock.acquire()
            folder.mkdir(mode=0o700, exist_ok=True)
            folder.chmod(0o700)  # a library that writes into it may have made it again
    return folder


@cache
def _scratch_path() -> Path:
    sweep_scratch()
    folder = Path(tempfile.gettempdir()).resolve() / f"{_PREFIX}{uuid.uuid4().hex[:16]}"
    _held[folder] = _lock_of(folder)
    atexit.register(_remove_held)
    return folder


def sweep_scratch() -> None:
    """Delete the folders of processes that were killed outright."""
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        folder = path.with_suffix("")
        with suppress(OSError):  # it is in use, or another user's
            if path.is_dir():
                _remove(folder, _lock_of(folder))


def keep_scratch_fresh() -> None:
    """Tell the system's cleaner of old temporary files that the folder is in use."""
    for folder, lock in list(_held.items()):
        with suppress(OSError):
            os.utime(folder)
            os.utime(lock.lock_file)


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Run clean-up code on SIGTERM or SIGHUP, which by default end Python at once."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    unhandled = [number for number in _STOP_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    if not (is_main_thread and unhandled):
        yield
        return

    def handle_with(handler: signal.Handlers | Callable[[int, object], None]) -> None:
        for number in unhandled:
            signal.signal(number, handler)

    def unwind(number: int, _: object) -> NoReturn:
        handle_with(signal.SIG_IGN)  # or a second signal would cut the clean-up short
        raise _Stopped(number)

    handle_with(unwind)
    try:
        yield
    except _Stopped as stopped:
        (number,) = stopped.args
        _remove_held()
        handle_with(signal.SIG_DFL)
        signal.raise_signal(number)
        os._exit(128 + number)  # a container's first process ignores the signal's default action
    finally:
        handle_with(signal.SIG_DFL)


class _Stopped(BaseException):
    """A signal, raised so that `finally` blocks run."""


def _lock_of(folder: Path) -> FileLock:
    return FileLock(folder.with_suffix(".lock"), blocking=False, thread_local=False)


def _remove_held() -> None:
    while _held:
        with suppress(OSError):
            _remove(*_held.popitem())


def _remove(folder: Path, lock: FileLock) -> None:
    lock.acquire()
    try:
        # Renamed first, since other threads may still be writing into it.
        with suppress(OSError):
            folder.rename(folder.with_suffix(".gone"))
        for path in (folder.with_suffix(".gone"), folder):
            shutil.rmtree(path, ignore_errors=True)
    finally:
        lock.release(force=True)
    Path(lock.lock_file).unlink(missing_ok=True)
