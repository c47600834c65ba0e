"""What a run changed in the model."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

Factors = Mapping[str, tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Edit:
    """A change to a model, of one of three kinds. Keys are its own library's parameter names."""

    # (A [r, in], B [out, r]): the parameter gains B A.
    factors: Factors = field(default_factory=dict)
    # The parameter is replaced.
    tensors: Mapping[str, np.ndarray] = field(default_factory=dict)
    # The fields of a Subspace, which is removed from every embedding.
    projection: Mapping[str, np.ndarray] = field(default_factory=dict)

    def plus_factors(self, more: Factors) -> "Edit":
        """Return the sum of two low-rank changes, whose rank is the sum of theirs."""
        factors = dict(self.factors)
        for name, (down, up) in more.items():
            old_down, old_up = factors.get(name, (down[:0], up[:, :0]))
            factors[name] = np.concatenate([old_down, down]), np.concatenate([old_up, up], 1)
        return Edit(factors)
