"""Where a class outlives its server."""

import json
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from diet_core.atomic_files import write_files
from diet_core.config.paths import cache_folder
from diet_core.errors import DietError

from .register import KEPT_SECONDS, REGISTER_VERSION, Register


class RegisterFile:
    """The first class file that no running server holds. Servers may share their cache."""

    def __init__(self) -> None:
        _folder().mkdir(mode=0o700, parents=True, exist_ok=True)  # the files hold the key
        for number in count(1):
            self.path = _folder() / f"class-{number}.json"
            self._lock = FileLock(self.path.with_suffix(".lock"), thread_local=False)
            with suppress(Timeout):
                self._lock.acquire(blocking=False)
                return

    def read(self) -> Register:
        """Return the class that an earlier server left, or else a new one."""
        if not self.path.exists():
            return Register()
        try:
            saved = json.loads(self.path.read_bytes())
            if saved["version"] <= REGISTER_VERSION:
                return Register.model_validate(saved)
            fault = "was written by a newer DIET Lab"
        except (KeyError, TypeError, ValueError):
            fault = "is damaged"
        self.release()
        raise DietError(f"The saved class {self.path} {fault}. Move it away to start a new class.")

    def write(self, register: Register) -> None:
        if register.changed:
            write_files({self.path: register.model_dump_json(indent=1)}, force=True)
        else:
            self.path.unlink(missing_ok=True)

    def release(self) -> None:
        self._lock.release()


def remove_old_classes() -> None:
    """Delete the classes whose day ended while no server held them."""
    for path in _folder().glob("class-*.json"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > KEPT_SECONDS:
                path.unlink()


def _folder() -> Path:
    return cache_folder() / "classes"
