"""Hashes of source code, by which a resumed bench knows what other code has made."""

import hashlib
import site
import sys
import sysconfig
import uuid
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from diet_core.config.paths import PACKAGE

_LIBRARIES = (str(PACKAGE), sysconfig.get_path("stdlib"), *site.getsitepackages())


@cache
def package_digest() -> str:
    """Return a hash of this package's source."""
    return _digest(PACKAGE.rglob("*.py"))


def plugin_digest(method_class: type) -> str:
    """Return a hash of a plug-in's file, and of all loaded modules that are not a library's.

    Code without a file, as in a notebook, gets a hash that no other registration will have.
    """
    modules = sys.modules.copy()
    files = {name: getattr(each, "__dict__", {}).get("__file__") for name, each in modules.items()}
    own = Path(files.get(method_class.__module__) or "")
    if not own.is_file():
        return uuid.uuid4().hex
    paths = (file for name, file in files.items() if file and not name.startswith("__"))
    loaded = (Path(file) for file in paths if not file.startswith(_LIBRARIES))
    # It may import a neighbour only once it runs.
    named = (each for each in own.parent.glob("*.py") if each.stem.encode() in own.read_bytes())
    return _digest({own, *filter(Path.is_file, loaded), *named})


def _digest(files: Iterable[Path]) -> str:
    digests = sorted(hashlib.sha256(path.read_bytes()).digest() for path in files)
    return hashlib.sha256(b"".join(digests)).hexdigest()
