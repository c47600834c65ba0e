"""`--plugin FILE`: run a researcher's Python file, so that it registers its methods."""

import hashlib
import importlib.util
import sys
import traceback
from importlib.machinery import SourceFileLoader
from pathlib import Path

from diet_core.errors import DietError, first_line
from diet_core.methods import METHODS


def load_plugin(path: Path) -> None:
    """Import the file as a module of its own, and refuse it if it registers no method."""
    if not path.is_file():
        raise DietError(f"The plug-in {path} does not exist. Give a Python file.")
    path = path.resolve()
    name = f"diet_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    loader = SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # As under `python FILE`, it may import its neighbours.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    before = dict(METHODS)
    try:
        # From the source: cached bytecode misses an edit of the same length in the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:  # the author's code may raise anything
        raise DietError(
            f"The plug-in {path.name} failed{_where(error, path)}: {_what(error)}"
        ) from error
    if all(before.get(method) is registered for method, registered in METHODS.items()):
        raise DietError(
            f'The plug-in {path.name} registers no method. Put @register_method("name") on a class.'
        )


def _where(error: Exception, path: Path) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(path)]
    return f" on line {lines[-1]}" if lines else ""


def _what(error: Exception) -> str:
    if isinstance(error, DietError):
        return str(error)
    return f"{type(error).__name__}: {first_line(error)}"
