"""The runs that ship in assets/recordings, read without the course that shows them."""

from functools import cache

from diet_core import load_run
from diet_core.utils.paths import ASSETS


@cache
def recorded_run(name):
    return load_run(ASSETS / "recordings" / name)
