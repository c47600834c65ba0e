"""The learning rate: cosine decay, with the brake on top."""

import math
from dataclasses import dataclass

_FINAL_RATE = 2e-5
_BRAKES_TO_REST = 3


@dataclass
class Schedule:
    """The learning rate of each step.

    After t of T steps and b brakes, with η_T = min(η_0, 2e-5), or η_0 if the rate is constant:

    η = (η_T + (η_0 − η_T) (1 + cos(π t / T)) / 2) / 10^b
    """

    first_rate: float
    total_steps: int
    is_constant: bool = False
    steps: int = 0
    brakes: int = 0

    @property
    def rate(self) -> float:
        final_rate = self.first_rate if self.is_constant else min(self.first_rate, _FINAL_RATE)
        remaining = (1 + math.cos(math.pi * self.steps / self.total_steps)) / 2
        return (final_rate + (self.first_rate - final_rate) * remaining) / 10**self.brakes

    @property
    def at_rest(self) -> bool:
        """Whether the rate is down to a thousandth, where more steps change nothing visible."""
        return self.brakes >= _BRAKES_TO_REST
