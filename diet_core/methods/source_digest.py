"""Hashes of source code, by which a resumed bench knows what other code has made."""

import ast
import hashlib
import sys
import sysconfig
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

from diet_core.config.paths import PACKAGE

_LIBRARY_FOLDERS = [Path(sysconfig.get_path(key)) for key in ("stdlib", "purelib", "platlib")]


@cache
def package_digest() -> str:
    """Return a hash of this package's source."""
    return _digest(sorted(PACKAGE.rglob("*.py")))


def plugin_digest(*classes: type) -> str:
    """Return a hash of the files that define these classes, and of the author's own imports.

    Code without a file, as in a notebook, gets a hash that no other registration will have.
    """
    files = []
    for each in classes:
        if each.__module__.startswith(f"{PACKAGE.name}."):
            continue
        module = sys.modules.get(each.__module__)
        path = Path(getattr(module, "__file__", None) or "")
        if not path.is_file():
            return uuid.uuid4().hex
        # A class in a package may depend on any of it, through relative imports.
        package = each.__module__.partition(".")[0]
        files += [path, *_source_files(package, include_installed=True)]

    seen = {PACKAGE.name}
    for path in files:  # the list grows as imports are found
        for name in _imported_names(path):
            if name not in seen:
                seen.add(name)
                files += _source_files(name)
    return _digest(dict.fromkeys(files))


def _imported_names(path: Path) -> Iterator[str]:
    """Yield the top-level modules that a file imports, anywhere in it."""
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]


def _source_files(name: str, include_installed: bool = False) -> list[Path]:
    """Return the Python files of a top-level module or package, without importing it."""
    spec = PathFinder.find_spec(name)
    if spec is None:
        return []
    places = map(Path, spec.submodule_search_locations or [spec.origin or ""])
    files = []
    for place in places:
        if include_installed or not any(map(place.is_relative_to, _LIBRARY_FOLDERS)):
            files += sorted(place.rglob("*.py")) if place.is_dir() else [place]
    return files


def _digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()
