"""What a run changed in the model."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

Factors = Mapping[str, tuple[np.ndarray, np.ndarray]]

_VISION_PREFIXES = ("vision_model.", "visual")  # transformers' and open_clip's


@dataclass(frozen=True)
class Edit:
    """A change to a model, of one of three kinds. Parameters are named as in its own library."""

    # Low-rank factors (A [r, in], B [out, r]) by parameter. B A is added to the parameter.
    factors: Factors = field(default_factory=dict)
    # New values by parameter, which replace the old ones.
    tensors: Mapping[str, np.ndarray] = field(default_factory=dict)
    # The fields of a Subspace, which is removed from every embedding.
    projection: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def arrays(self) -> list[np.ndarray]:
        factors = (array for pair in self.factors.values() for array in pair)
        return [*factors, *self.tensors.values(), *self.projection.values()]

    @property
    def vision_parameters(self) -> set[str]:
        """The names of the vision tower's parameters that the edit changes."""
        return {
            name for name in (*self.factors, *self.tensors) if name.startswith(_VISION_PREFIXES)
        }

    @property
    def changes_images(self) -> bool:
        """Whether pictures get other embeddings, so that an index of them has to be rebuilt."""
        return bool(self.projection or self.vision_parameters)

    @property
    def changes_texts(self) -> bool:
        return not all(name.startswith(_VISION_PREFIXES) for name in (*self.factors, *self.tensors))

    def plus_factors(self, more: Factors) -> "Edit":
        """Return the sum of two low-rank changes, whose rank is the sum of theirs."""
        factors = dict(self.factors)
        for name, (down, up) in more.items():
            old_down, old_up = factors.get(name, (down[:0], up[:, :0]))
            factors[name] = np.concatenate([old_down, down]), np.concatenate([old_up, up], 1)
        return Edit(factors)
