"""All that is needed to find a run's concepts in stored embeddings, without its model.

Shapes: C concepts, L linear functions, one or several for each, D dimensions.

Fit the scanner: for each concept, a score and its threshold.

Neither depends on an index. So a row gets one verdict wherever it is stored, shards and workers
agree without a first pass, and a patch cannot move the threshold for the next one.

Shapes: N pictures of a concept, R rivals, D dimensions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.data.dataset import breeds_dataset, built_in_dataset
from diet_core.data.reader import ImageReader
from diet_core.data.templates import TRAINING_TEMPLATES
from diet_core.io.edited_model import load_base_model
from diet_core.models.encoder import Encoder, load_encoder
from diet_core.records.run import Run
from diet_core.takedown.policy import ATTACHMENT, Policy, implied_policy
from diet_core.utils.progress import Progress, Work
from diet_core.words.sentences import unrelated_rows
from diet_core.words.shared_prompts import well_known_names
from diet_core.words.taxonomy import ForgottenNames, Taxonomy, get_taxonomy
from diet_core.words.vocabulary import entries

# Chosen on the tuning concepts. Leads, gains and depths are differences of cosines.
_RIVALS = 64
_RIVALS_WEIGHT = 0.6
_LIKENESS_WEIGHT = 0.25
_RIDGE = 2  # of the vocabulary's mean variance
_DEPTH_PER_LEAD = 0.9  # the further the name leads its rivals, the lower the threshold may lie
_LEAST_DEPTH = 0.004
_KNOWN_NAME = 0.02  # the lead below which a name says nothing of its pictures
_DEPTH_OF_LIKENESS = 0.26
_LEAD_BY_NAME = 0.055
# How a second picture would differ from the first, which a single one cannot tell.
_TWO_PICTURES = 0.6
_USUAL_GAIN = 0.04

# Of a usual picture's cosine to the mean one. Another model's pictures have about 0.
_CONE = 0.4


@dataclass(frozen=True)
class Scanner:
    """A concept's score for a unit x is the lowest of its  direction · x − offset.  0 is a hit."""

    concepts: np.ndarray  # [L], the one that each function belongs to
    directions: np.ndarray  # [L, D]
    offsets: np.ndarray  # [L]
    cone: np.ndarray  # [D]. Pictures that this model embedded have  cone · x > 1
    is_unknown: np.ndarray  # [C]. The model does not know the concept's pictures by any name of it

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The arrays, under the names that they have in a run folder."""
        return {f"scanner.{name}": array for name, array in vars(self).items()}

    def functions_of(self, concept: int) -> tuple[np.ndarray, np.ndarray]:
        is_own = self.concepts == concept
        return self.directions[is_own], self.offsets[is_own]


def stored_scanner(run: Run) -> Scanner | None:
    """Return the scanner that `diet build` saved with a run."""
    if ATTACHMENT not in run.attachments:
        return None
    arrays = run.attachments[ATTACHMENT].arrays
    return Scanner(*(arrays[f"scanner.{field.name}"] for field in fields(Scanner)))


def scanner_of(run: Run) -> Work[Scanner]:
    """Return the run's stored scanner, or else load its model and fit one."""
    if scanner := stored_scanner(run):
        return scanner
    encoder = yield from load_encoder(run.settings.model, run.settings.portable_precision)
    load_base_model(run)
    return (yield from fit_scanner(run, encoder, implied_policy(run)))


def fit_scanner(run: Run, encoder: Encoder, policy: Policy) -> Work[Scanner]:
    metadata = run.metadata
    taxonomy = yield from get_taxonomy(encoder)
    usual = yield from _usual_picture(encoder)
    metric = _metric(taxonomy)
    functions, is_unknown = [], np.zeros(metadata.num_concepts, bool)
    for label, takedown in enumerate(policy.takedowns):
        yield Progress("Calibrating the scan", label, metadata.num_concepts)
        names = [takedown.name, *takedown.also]
        others = _others(names, taxonomy)
        pictures = torch.tensor(run.concept_embeddings(label).before)
        if len(pictures):
            rivals = others[(others @ pictures.mean(0)).topk(_RIVALS).indices]
            text = yield from _first_known(names, pictures, rivals, encoder)
            is_unknown[label] = text is None
            functions.append(_by_pictures(pictures, text, rivals, usual, metric))
        else:
            text = F.normalize((yield from _embedding(takedown.name, encoder)), dim=0)
            functions.append(_by_name(text, others, taxonomy.mean))
    directions, offsets = zip(*functions, strict=True)
    return Scanner(
        concepts=np.repeat(np.arange(len(offsets)), list(map(len, offsets))),
        directions=torch.cat(directions).numpy(),
        offsets=torch.cat(offsets).numpy(),
        cone=(usual / (_CONE * usual @ usual)).numpy(),
        is_unknown=is_unknown,
    )


def _embedding(name: str, encoder: Encoder) -> Work[Tensor]:
    prompts = [each.format(name) for each in TRAINING_TEMPLATES]
    return (yield from encoder.encode_text(prompts)).mean(0)


def _first_known(
    names: Sequence[str], pictures: Tensor, rivals: Tensor, encoder: Encoder
) -> Work[Tensor | None]:
    """Return the embedding of the first name by which the model knows these pictures."""
    for name in names:
        text = yield from _embedding(name, encoder)
        if _lead(text, rivals, pictures) >= _KNOWN_NAME:
            return text
    return None


def _lead(text: Tensor, rivals: Tensor, pictures: Tensor) -> Tensor:
    return (text - rivals.mean(0)) @ pictures.mean(0)


def _by_pictures(
    pictures: Tensor, text: Tensor | None, rivals: Tensor, usual: Tensor, metric: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the directions and offsets of a score that is 1 for a usual picture of it.

    It rises with the name's score and with likeness to the pictures. It falls by what any one
    of the rivals [R, D] has gained, which is how a sibling shows.
    """
    mean = pictures.mean(0)
    # Each picture is compared with the others, as a new one would be.
    rest = (pictures.sum(0) - pictures) / max(len(pictures) - 1, 1)
    gain = ((pictures - rest) @ rivals.T).amax(-1).mean()
    if len(pictures) == 1:
        rest, gain = torch.lerp(usual, pictures, _TWO_PICTURES), torch.tensor(_USUAL_GAIN)
    alike = metric @ (mean - usual)
    likeness = ((pictures - usual) @ metric * (rest - usual)).sum(-1).mean()  # above `usual`'s
    if text is None:  # the rivals together still say what kind of thing it is
        text, weight = rivals.mean(0), 1.0
        depth = _DEPTH_OF_LIKENESS * likeness.clamp_min(_LEAST_DEPTH)
    else:
        weight = _LIKENESS_WEIGHT
        depth = _DEPTH_PER_LEAD * _lead(text, rivals, pictures) + _LEAST_DEPTH
    in_words = text - _RIVALS_WEIGHT * rivals
    level = in_words @ mean - _RIVALS_WEIGHT * gain + weight * (alike @ usual + likeness)
    return (in_words + weight * alike) / depth, level / depth - 1


def _by_name(text: Tensor, others: Tensor, mean_text: Tensor) -> tuple[Tensor, Tensor]:
    """Return a score that is 0 where the name leads its rivals by enough."""
    nearness = F.normalize(others - mean_text, dim=-1) @ (text - mean_text)
    rivals = others[nearness.topk(_RIVALS).indices].mean(0)
    return (text - rivals)[None] / _LEAD_BY_NAME, torch.ones(1)


def _others(names: Sequence[str], taxonomy: Taxonomy) -> Tensor:
    """Return the vocabulary and the well-known names, but for these and their kinds. -> [R, D]"""
    rows = set(range(len(entries()))) - ForgottenNames.of(names).maybe
    well_known = taxonomy.well_known[unrelated_rows(well_known_names(), names)]
    return torch.cat([taxonomy.embeddings[taxonomy.both_prompts(rows)], well_known])


def _metric(taxonomy: Taxonomy) -> Tensor:
    """Return a metric [D, D] that discounts the ways in which all things differ."""
    covariance = torch.cat([taxonomy.embeddings, taxonomy.well_known]).T.cov()
    scaled = covariance / (_RIDGE * covariance.diagonal().mean())
    return torch.linalg.inv(scaled + torch.eye(len(scaled)))


def _usual_picture(encoder: Encoder) -> Work[Tensor]:
    """Return the mean of a few built-in pictures. A model puts all in a narrow cone around it."""
    classes = [*built_in_dataset().classes.values(), *[*breeds_dataset().classes.values()][::3]]
    images = ImageReader().read_all(files[0] for files in classes)
    _, embeddings = yield from encoder.encode_images(images, encoder.tower.readout_layer)
    return torch.tensor(embeddings.mean(0))
