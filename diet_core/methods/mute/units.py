"""Gates and pushes as hidden units, with weights of about the size of the layer's own.

A quantiser takes one scale for a whole matrix, so one huge weight would round the others to 0.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from diet_core.methods.mute.gates import OPENS_AT, Gate
from diet_core.methods.mute.inputs import MuteInputs
from diet_core.models.gated_units import GatedUnit, UnitSwap
from diet_core.models.tower import linear_layers
from diet_core.records.edit import Edit

_SHARPNESS = 25
_LARGEST_WEIGHT = 3  # times the layer's own largest. A longer push is shared among several units
_MOST_TAKEN = 1 / 40  # of the layer's units, for such sharing


def edit_with_units(
    inputs: MuteInputs, gates: Sequence[Gate], pushes: Sequence[Tensor], usual: Tensor
) -> Edit:
    """Return the edit in which each gate adds its push [W] when it gives 1.

    `usual` [V, W] holds the text features of texts that are to stay as they are.
    """
    backbone = inputs.backbone
    readout, untouched = backbone.text_readout, inputs.encoder.backbone.text_readout
    assert readout and untouched
    _, writing = linear_layers(untouched.mlp).values()
    largest = _LARGEST_WEIGHT * writing.weight.abs().max()
    whole = [
        GatedUnit(direction.to(push), push.new_zeros(()), push / (1 - OPENS_AT))
        for gate, push in zip(gates, pushes, strict=True)
        for direction in gate.directions
    ]
    most_copies = max(int(_MOST_TAKEN * writing.in_features / len(whole)), 1)
    units = []
    for unit in (each.sharpened(_SHARPNESS) for each in whole):
        copies = min(math.ceil(unit.push.abs().max() / largest), most_copies)
        units += [replace(unit, push=unit.push / copies)] * copies

    examples = readout.mlp_norm(inputs.taxonomy.features.to(backbone.device))
    swap = UnitSwap(readout.mlp_norm, readout.mlp, units, examples)
    changes = list(zip(swap.layers.values(), swap.factors(swap.writes), strict=True))
    if len(units) > _MOST_TAKEN * writing.in_features:  # the loss of so many shows in every query
        stand_ins = swap.stand_ins(readout.mlp, readout.mlp_norm(usual.to(backbone.device)))
        changes.append((changes[-1][0], stand_ins))
    return backbone.low_rank_edit((backbone.slice_of(layer), *own) for layer, own in changes)
