"""What a benchmark is: a function from a workplace to one table."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from diet_core.methods.registration import package_digest
from diet_core.utils.atomic_files import write_files
from diet_core.utils.errors import DietError

Table = list[list[str]]  # the heading first
FiguresT = TypeVar("FiguresT")


@dataclass(frozen=True)
class Workplace:
    """Where a benchmark finds photos, and keeps what lets it resume."""

    folder: Path
    given_photos: Path | None = None

    @property
    def photos(self) -> Path:
        if self.given_photos is None:
            raise DietError("This benchmark needs --photos DIR. See docs/results.md.")
        return self.given_photos

    def once(self, name: str, measure: Callable[[], FiguresT]) -> FiguresT:
        """Return figures that can be JSON. They are measured unless this library has done so."""
        key = hashlib.sha256(f"{package_digest()} {name}".encode()).hexdigest()
        path = self.folder / "figures" / f"{key}.json"
        if not path.exists():
            print(name, flush=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            write_files({path: json.dumps(measure(), default=float)}, force=True)
        return json.loads(path.read_bytes())


Benchmark = Callable[[Workplace], Table]
BENCHMARKS: dict[str, Benchmark] = {}


def benchmark(function: Benchmark) -> Benchmark:
    """Register a benchmark under its function's name, which is also that of its table."""
    BENCHMARKS[function.__name__] = function
    return function


def part_of(function: Benchmark) -> str:
    """Return "quality", "speed" or "load"."""
    return function.__module__.split(".")[1]
