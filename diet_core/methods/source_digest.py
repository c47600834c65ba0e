"""Hashes of source code, by which a resumed bench knows what other code has made."""

import hashlib
import inspect
import sys
import sysconfig
import uuid
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import ModuleType

from diet_core.config.paths import PACKAGE

_LIBRARY_FOLDERS = (PACKAGE, *(Path(sysconfig.get_path(key)) for key in ("stdlib", "purelib")))


@cache
def package_digest() -> str:
    """Return a hash of this package's source."""
    return _digest(sorted(PACKAGE.rglob("*.py")))


def plugin_digest(*classes: type) -> str:
    """Return a hash of the files that define these classes, and of the author's own imports.

    Code without a file, as in a notebook, gets a hash that no other registration will have.
    """
    modules = [sys.modules.get(each.__module__) for each in classes]
    files: dict[Path, None] = {}
    for module in modules:
        if module is None or _source_file(module) is None:
            return uuid.uuid4().hex
        _collect_files(module, files)
    return _digest(files)


def _collect_files(module: ModuleType, files: dict[Path, None]) -> None:
    path = _source_file(module)
    if path is None or path in files:
        return
    files[path] = None
    for value in list(vars(module).values()):
        used = value if isinstance(value, ModuleType) else inspect.getmodule(value)
        if used and _is_authors_own(used, module):
            _collect_files(used, files)


def _is_authors_own(module: ModuleType, importer: ModuleType) -> bool:
    path = _source_file(module)
    if path is None or path.is_relative_to(PACKAGE):
        return False
    is_same_package = module.__name__.split(".")[0] == importer.__name__.split(".")[0]
    return is_same_package or not any(map(path.is_relative_to, _LIBRARY_FOLDERS))


def _source_file(module: ModuleType) -> Path | None:
    path = Path(vars(module).get("__file__") or "")
    return path if path.is_file() else None


def _digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()
