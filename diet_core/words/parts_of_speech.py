"""Statistics of a model's text embeddings of nouns, adjectives, verbs and adverbs.

Word subspaces are fitted on each word list's second moment, so the embeddings need not be kept.
The default model's statistics ship with the package. Another model's are computed on first use.

Shapes: G parts of speech, H held-out words of each, D dimensions.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import Tensor

from diet_core.geometry.subspace import SPACES, Space, Subspace, fit_frame, second_moment
from diet_core.models.backbone import Backbone
from diet_core.models.encoder import Encoder
from diet_core.records.model_names import DEFAULT_MODEL
from diet_core.utils.progress import Progress, Work
from diet_core.words.word_lists import HELD_OUT, PARTS_OF_SPEECH, WORDNET_FOLDER, shuffled_words

SHIPPED_STATISTICS = WORDNET_FOLDER / "siglip-base-patch16-224.safetensors"

_WORDS_PER_DIMENSION_ON_CPU = 1.5
_WORDS_ON_GPU = 8000

_cache: WeakKeyDictionary[Backbone, dict[object, "PartsOfSpeech"]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Moments:
    """The second moments of each part of speech, in tangent or Euclidean space."""

    frame: Subspace  # only the pole and the centre, with no directions
    matrices: Tensor  # [G, D, D], of the words that subspaces are fitted on
    held_out: Tensor  # [G, H, D], offsets in the frame


@dataclass(frozen=True, eq=False)
class PartsOfSpeech:
    """The moments in each space, and words held out to test subspaces on."""

    by_space: Mapping[Space, Moments]
    held_out: Tensor  # [G, H, D], unit embeddings
    counts: tuple[int, ...]  # how many words of each part of speech were fitted on


def get_parts_of_speech(
    encoder: Encoder, model: str, all_words: bool = False
) -> Work[PartsOfSpeech]:
    """Return the model's statistics, of a sample of each word list or else of `all_words`."""
    cached = _cache.setdefault(encoder.backbone, {})
    key = (all_words, encoder.precision)
    if key not in cached:
        if model == DEFAULT_MODEL and not all_words:
            cached[key] = load_parts_of_speech(SHIPPED_STATISTICS)
        else:
            size = None if all_words else _sample_size(encoder.backbone)
            cached[key] = yield from encode_parts_of_speech(encoder, size)
    return cached[key]


def encode_parts_of_speech(encoder: Encoder, size: int | None) -> Work[PartsOfSpeech]:
    """Encode `size` words of each part of speech, or all, and take their moments."""
    groups = []
    for place, part in enumerate(PARTS_OF_SPEECH, 1):
        words = shuffled_words(part)[: None if size is None else HELD_OUT + size]
        phase = f"Encoding {part}s (list {place} of {len(PARTS_OF_SPEECH)})"
        groups.append((yield from encoder.encode_words(words, phase)))
    yield Progress("Finding the words' mean")
    held_out = torch.stack([group[:HELD_OUT] for group in groups])
    fitted = [group[HELD_OUT:] for group in groups]
    by_space = {}
    for space in SPACES:
        frame = fit_frame(torch.cat(fitted), space == "tangent")
        matrices = torch.stack([second_moment(frame.offsets(group)) for group in fitted])
        by_space[space] = _moments(frame, matrices, held_out)
    return PartsOfSpeech(by_space, held_out, tuple(map(len, fitted)))


def save_parts_of_speech(statistics: PartsOfSpeech, path: Path) -> None:
    """Write the moments as Cholesky factors, whose small eigenvalues survive float16."""
    tensors = {"held_out": statistics.held_out.half(), "counts": torch.tensor(statistics.counts)}
    dimensions = statistics.held_out.shape[-1]
    rows, columns = torch.tril_indices(dimensions, dimensions)
    for space, moments in statistics.by_space.items():
        factors = torch.linalg.cholesky(moments.matrices.double() + 1e-8 * torch.eye(dimensions))
        tensors[f"{space}.factors"] = factors[:, rows, columns].half()
        tensors[f"{space}.centre"] = moments.frame.centre
        if moments.frame.pole is not None:
            tensors[f"{space}.pole"] = moments.frame.pole
    save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, path)


def load_parts_of_speech(path: Path) -> PartsOfSpeech:
    tensors = load_file(path)
    held_out = F.normalize(tensors["held_out"].float(), dim=-1)
    groups, _, dimensions = held_out.shape
    rows, columns = torch.tril_indices(dimensions, dimensions)
    by_space = {}
    for space in SPACES:
        factors = torch.zeros(groups, dimensions, dimensions)
        factors[:, rows, columns] = tensors[f"{space}.factors"].float()
        centre = tensors[f"{space}.centre"]
        pole = tensors.get(f"{space}.pole")
        frame = Subspace(torch.empty(dimensions, 0), centre, pole)
        by_space[space] = _moments(frame, factors @ factors.mT, held_out)
    return PartsOfSpeech(by_space, held_out, tuple(tensors["counts"].tolist()))


def _moments(frame: Subspace, matrices: Tensor, held_out: Tensor) -> Moments:
    return Moments(frame, matrices, torch.stack([frame.offsets(group) for group in held_out]))


def _sample_size(backbone: Backbone) -> int:
    """Return how many words of each part to encode: more than the model has dimensions."""
    if backbone.device.type == "cpu":
        return round(_WORDS_PER_DIMENSION_ON_CPU * backbone.dimensions)
    return _WORDS_ON_GPU
