"""Further gates, for a model whose text features int8 changes beyond recognition.

In OpenAI's CLIP, the start token's activations set the scale of the first feed-forward layer, and
every word's are rounded away. A query still finds its pictures, but no longer opens its gate.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from diet_core.methods.mute.gates import Examples, GateFitter
from diet_core.methods.mute.reach import Surroundings, find_reach, gather_surroundings, layer_inputs
from diet_core.models.quantising import RoundedEncoder
from diet_core.progress import Work

_PROBES = ("a photo of a lighthouse.", "harpsichord", "two zebras in a field")
_CHANGED_BELOW = 0.93  # the probes' median cosine to their exact selves
_PLURAL_REPEATS = 5  # under int8 it is unlike all other wordings, and would be given up


@dataclass(frozen=True)
class Rounded:
    """The surroundings under int8, and a fitter whose background is both those and the exact."""

    around: Surroundings
    fitter: GateFitter

    def examples(self, name: str, exact: Examples) -> Work[Examples]:
        """Return the examples of a gate that opens for the name's rounded prompts alone."""
        own = (yield from find_reach(name, self.around)).examples
        plural = own.wordings[:1]
        return Examples(
            required=own.required[:0],
            wordings=torch.cat([own.required, own.wordings, *[plural] * _PLURAL_REPEATS]),
            kinds=own.kinds,
            descriptions=own.descriptions[:0],
            spared=torch.cat([exact.spared, own.spared]),
            is_unrelated=torch.cat([exact.is_unrelated, own.is_unrelated]),
        )


def rounded_surroundings(
    exact: Surroundings, names: Sequence[str], spared: Sequence[str]
) -> Work[Rounded | None]:
    """Return the surroundings under int8, unless the exact gates hold there as well."""
    inputs = replace(exact.inputs, encoder=RoundedEncoder(exact.inputs.encoder))
    before = yield from exact.inputs.encoder.encode_text(_PROBES)
    after = yield from inputs.encoder.encode_text(_PROBES)
    if (before * after).sum(-1).median() >= _CHANGED_BELOW:
        return None
    around = yield from gather_surroundings(inputs, names, spared)
    background = layer_inputs(inputs, torch.cat([exact.features, around.features]))
    return Rounded(around, GateFitter(background))
