"""Unlearning methods. A new one is a file here, a line below, and its name in Settings.method."""

from collections.abc import Callable

from torch import Tensor

from diet_core.methods.diet import Diet
from diet_core.methods.protocol import Method
from diet_core.runs.settings import Settings

METHODS: dict[str, Callable[[Tensor, Settings], Method]] = {
    "diet": Diet,
}
