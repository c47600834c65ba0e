"""What a model's text tower makes of each part of speech.

Shapes: G parts of speech, H held-out words of each, D dimensions.
"""

from collections.abc import Generator, Mapping
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import Tensor

from diet_core.backbones.backbone import Backbone
from diet_core.backbones.encoder import Encoder
from diet_core.geometry.subspace import Subspace, frame_of, second_moment
from diet_core.runs.record import Progress
from diet_core.runs.settings import DEFAULT_MODEL, SPACES, Space
from diet_core.words.lists import FOLDER, HELD_OUT, PARTS_OF_SPEECH, shuffled_words

SHIPPED = FOLDER / "siglip-base-patch16-224.safetensors"

_WORDS_PER_DIMENSION_ON_CPU = 1.5
_WORDS_ON_GPU = 8000


@dataclass(frozen=True, eq=False)
class Spread:
    """The vocabulary in one space."""

    frame: Subspace
    moments: Tensor  # [G, D, D], of the words that subspaces are fitted on
    held_out: Tensor  # [G, H, D], offsets in the frame


@dataclass(frozen=True, eq=False)
class Vocabulary:
    spreads: Mapping[Space, Spread]
    held_out: Tensor  # [G, H, D], unit embeddings
    counts: tuple[int, ...]  # of the words fitted on


_known: WeakKeyDictionary[Backbone, dict[object, Vocabulary]] = WeakKeyDictionary()


def vocabulary_of(
    encoder: Encoder, model: str, all_words: bool = False
) -> Generator[Progress, None, Vocabulary]:
    known, key = _known.setdefault(encoder.backbone, {}), (all_words, encoder.dtype)
    if key not in known:
        if model == DEFAULT_MODEL and not all_words:
            known[key] = load_vocabulary(SHIPPED)
        else:
            size = None if all_words else _sample_size(encoder.backbone)
            known[key] = yield from encode_vocabulary(encoder, size)
    return known[key]


def encode_vocabulary(encoder: Encoder, size: int | None) -> Generator[Progress, None, Vocabulary]:
    """From `size` words of each part of speech, or from all."""
    groups = []
    for place, part in enumerate(PARTS_OF_SPEECH, 1):
        words = shuffled_words(part)[: size and HELD_OUT + size]
        phase = f"Encoding {part}s (list {place} of {len(PARTS_OF_SPEECH)})"
        groups.append((yield from encoder.words(words, phase)))
    yield Progress("Finding the words' mean")
    held_out = torch.stack([group[:HELD_OUT] for group in groups])
    fitted = [group[HELD_OUT:] for group in groups]
    spreads = {}
    for space in SPACES:
        frame = frame_of(torch.cat(fitted), space == "tangent")
        moments = torch.stack([second_moment(frame.offsets(group)) for group in fitted])
        spreads[space] = _spread(frame, moments, held_out)
    return Vocabulary(spreads, held_out, tuple(map(len, fitted)))


def save_vocabulary(vocabulary: Vocabulary, path: Path) -> None:
    """Moments are kept as Cholesky factors, whose small eigenvalues survive float16."""
    tensors = {"held_out": vocabulary.held_out.half(), "counts": torch.tensor(vocabulary.counts)}
    side = vocabulary.held_out.shape[-1]
    rows, columns = torch.tril_indices(side, side)
    for space, spread in vocabulary.spreads.items():
        factors = torch.linalg.cholesky(spread.moments.double() + 1e-8 * torch.eye(side))
        tensors[f"{space}.factors"] = factors[:, rows, columns].half()
        tensors[f"{space}.centre"] = spread.frame.centre
        if spread.frame.pole is not None:
            tensors[f"{space}.pole"] = spread.frame.pole
    save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, path)


def load_vocabulary(path: Path) -> Vocabulary:
    tensors = load_file(path)
    held_out = F.normalize(tensors["held_out"].float(), dim=-1)
    groups, _, side = held_out.shape
    rows, columns = torch.tril_indices(side, side)
    spreads = {}
    for space in SPACES:
        factors = torch.zeros(groups, side, side)
        factors[:, rows, columns] = tensors[f"{space}.factors"].float()
        centre, pole = tensors[f"{space}.centre"], tensors.get(f"{space}.pole")
        frame = Subspace(torch.empty(side, 0), centre, pole)
        spreads[space] = _spread(frame, factors @ factors.mT, held_out)
    return Vocabulary(spreads, held_out, tuple(tensors["counts"].tolist()))


def _spread(frame: Subspace, moments: Tensor, held_out: Tensor) -> Spread:
    return Spread(frame, moments, torch.stack([frame.offsets(group) for group in held_out]))


def _sample_size(backbone: Backbone) -> int:
    """A group needs more words than the model has dimensions."""
    if backbone.device.type == "cpu":
        return round(_WORDS_PER_DIMENSION_ON_CPU * backbone.dimensions)
    return _WORDS_ON_GPU
