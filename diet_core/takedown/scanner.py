"""Fit the scanner: a classifier that finds each of a run's concepts in stored embeddings.

A concept's score for a unit embedding x is the minimum of some linear functions of x. It is 1 for
a typical picture of the concept, and a score of 0 or more is a hit. Hard negatives, the 64 other
names that fit the concept best, keep look-alikes out.

The fit never sees an index. So a row gets the same verdict wherever it is stored, workers agree
without a first pass, and one patch cannot move the threshold for the next.

Shapes: C concepts, L linear functions, R hard negatives, D dimensions.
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
from diet_core.models.hardware import portable_precision
from diet_core.records.run import Run
from diet_core.takedown.policy import ATTACHMENT, Policy, implied_policy
from diet_core.utils.progress import Progress, Work
from diet_core.words.sentences import unrelated_rows
from diet_core.words.shared_prompts import well_known_names
from diet_core.words.taxonomy import ForgottenNames, Taxonomy, get_taxonomy
from diet_core.words.vocabulary import entries

# Chosen on the tuning concepts. Margins, gains and tolerances are differences of cosines.
_NUM_NEGATIVES = 64
_NEGATIVES_WEIGHT = 0.6
_SIMILARITY_WEIGHT = 0.25
_RIDGE = 2  # in units of the vocabulary's mean variance
_TOLERANCE_PER_MARGIN = 0.9  # the better the name fits, the lower the threshold may lie
_TOLERANCE_PER_SIMILARITY = 0.26
_MIN_TOLERANCE = 0.004
_KNOWN_NAME_MARGIN = 0.02  # below this, a name says nothing about its pictures
_NAME_ONLY_MARGIN = 0.055  # what a hit needs, for a concept without pictures
# A single picture cannot show how a second would differ, so these two values are assumed.
_ASSUMED_OVERLAP = 0.6  # the second lies this far along the way from the generic picture to it
_ASSUMED_GAIN = 0.04
# The cone's edge, as a share of a typical cosine to the generic picture. Other models give about 0.
_CONE_EDGE = 0.4


@dataclass(frozen=True)
class Scanner:
    """The linear functions  direction · x − offset  of all concepts. Run folders store these."""

    concepts: np.ndarray  # [L], the concept that each function belongs to
    directions: np.ndarray  # [L, D]
    offsets: np.ndarray  # [L]
    cone: np.ndarray  # [D]. A model's picture embeddings fill a narrow cone, where  cone · x > 1
    is_unknown: np.ndarray  # [C]. The model recognises the concept's pictures by none of its names

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The arrays, under the names that they have in a run folder."""
        return {f"scanner.{name}": array for name, array in vars(self).items()}

    def functions_of(self, concept: int) -> tuple[np.ndarray, np.ndarray]:
        is_of_concept = self.concepts == concept
        return self.directions[is_of_concept], self.offsets[is_of_concept]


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
    encoder = yield from load_encoder(
        run.settings.model, portable_precision(run.settings.precision)
    )
    load_base_model(run)
    return (yield from fit_scanner(run, encoder, implied_policy(run)))


def fit_scanner(run: Run, encoder: Encoder, policy: Policy) -> Work[Scanner]:
    """Fit each concept's functions to its pictures and names, or else to its name alone."""
    num_concepts = run.metadata.num_concepts
    taxonomy = yield from get_taxonomy(encoder)
    generic = yield from _generic_picture(encoder)
    metric = _mahalanobis_metric(taxonomy)
    functions, is_unknown = [], np.zeros(num_concepts, bool)
    for label, takedown in enumerate(policy.takedowns):
        yield Progress("Calibrating the scan", label, num_concepts)
        names = [takedown.name, *takedown.also]
        other_names = _other_names(names, taxonomy)
        pictures = torch.tensor(run.concept_embeddings(label).before)
        if len(pictures):
            negatives = other_names[(other_names @ pictures.mean(0)).topk(_NUM_NEGATIVES).indices]
            text = yield from _first_known_name(names, pictures, negatives, encoder)
            is_unknown[label] = text is None
            functions.append(_fit_to_pictures(pictures, text, negatives, generic, metric))
        else:
            text = F.normalize((yield from _embed_name(takedown.name, encoder)), dim=0)
            functions.append(_fit_to_name(text, other_names, taxonomy.mean))
    directions, offsets = zip(*functions, strict=True)
    return Scanner(
        concepts=np.repeat(np.arange(len(offsets)), list(map(len, offsets))),
        directions=torch.cat(directions).numpy(),
        offsets=torch.cat(offsets).numpy(),
        cone=(generic / (_CONE_EDGE * generic @ generic)).numpy(),
        is_unknown=is_unknown,
    )


def _fit_to_pictures(
    pictures: Tensor, text: Tensor | None, negatives: Tensor, generic: Tensor, metric: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the directions [R, D] and offsets [R] of the score  1 + (f(x) − typical) / tolerance.

        f(x) = t · x  −  w max_r n_r · (x − m)  +  λ (x − g)ᵀ M (m − g)

    t is the name's embedding, m the pictures' mean, g the generic picture and M the metric. The
    second term is the gain: how much better x fits some hard negative n_r than the pictures do,
    which is how a sibling class shows. The third is x's similarity to the pictures.
    """
    mean = pictures.mean(0)
    # Typical values are leave-one-out: each picture is compared with the rest, as a new one is.
    rest = (pictures.sum(0) - pictures) / max(len(pictures) - 1, 1)
    gain = ((pictures - rest) @ negatives.T).amax(-1).mean()
    if len(pictures) == 1:
        rest, gain = torch.lerp(generic, pictures, _ASSUMED_OVERLAP), torch.tensor(_ASSUMED_GAIN)
    similarity = ((pictures - generic) @ metric * (rest - generic)).sum(-1).mean()
    if text is None:  # the negatives together still say what kind of thing it is
        text, weight = negatives.mean(0), 1.0
        tolerance = _TOLERANCE_PER_SIMILARITY * similarity.clamp_min(_MIN_TOLERANCE)
    else:
        weight = _SIMILARITY_WEIGHT
        tolerance = _TOLERANCE_PER_MARGIN * _margin(text, negatives, pictures) + _MIN_TOLERANCE
    by_text, by_looks = text - _NEGATIVES_WEIGHT * negatives, metric @ (mean - generic)
    typical = by_text @ mean - _NEGATIVES_WEIGHT * gain + weight * (by_looks @ generic + similarity)
    return (by_text + weight * by_looks) / tolerance, typical / tolerance - 1


def _fit_to_name(text: Tensor, other_names: Tensor, mean_text: Tensor) -> tuple[Tensor, Tensor]:
    """Return one function, which is 0 where the name beats its hard negatives by a fixed margin."""
    nearness = F.normalize(other_names - mean_text, dim=-1) @ (text - mean_text)
    mean_negative = other_names[nearness.topk(_NUM_NEGATIVES).indices].mean(0)
    return (text - mean_negative)[None] / _NAME_ONLY_MARGIN, torch.ones(1)


def _first_known_name(
    names: Sequence[str], pictures: Tensor, negatives: Tensor, encoder: Encoder
) -> Work[Tensor | None]:
    """Return the embedding of the first name by which the model recognises these pictures."""
    for name in names:
        text = yield from _embed_name(name, encoder)
        if _margin(text, negatives, pictures) >= _KNOWN_NAME_MARGIN:
            return text
    return None


def _margin(text: Tensor, negatives: Tensor, pictures: Tensor) -> Tensor:
    """Return how much higher the pictures score for the text than for the negatives, on average."""
    return (text - negatives.mean(0)) @ pictures.mean(0)


def _embed_name(name: str, encoder: Encoder) -> Work[Tensor]:
    prompts = [template.format(name) for template in TRAINING_TEMPLATES]
    return (yield from encoder.encode_text(prompts)).mean(0)


def _other_names(names: Sequence[str], taxonomy: Taxonomy) -> Tensor:
    """Return the embeddings of all built-in names, except these names and their subclasses."""
    rows = set(range(len(entries()))) - ForgottenNames.of(names).possible_rows
    well_known = taxonomy.well_known[unrelated_rows(well_known_names(), names)]
    return torch.cat([taxonomy.embeddings[taxonomy.both_prompts(rows)], well_known])


def _mahalanobis_metric(taxonomy: Taxonomy) -> Tensor:
    """Return the names' regularised inverse covariance [D, D]. It discounts common variation."""
    covariance = torch.cat([taxonomy.embeddings, taxonomy.well_known]).T.cov()
    scaled = covariance / (_RIDGE * covariance.diagonal().mean())
    return torch.linalg.inv(scaled + torch.eye(len(scaled)))


def _generic_picture(encoder: Encoder) -> Work[Tensor]:
    """Return the mean embedding of a few built-in pictures, which is the axis of the cone."""
    classes = [*built_in_dataset().classes.values(), *[*breeds_dataset().classes.values()][::3]]
    images = ImageReader().read_all(files[0] for files in classes)
    _, embeddings = yield from encoder.encode_images(images, encoder.tower.readout_layer)
    return torch.tensor(embeddings.mean(0))
