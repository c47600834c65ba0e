"""Fit the scanner: for each concept, a score and its threshold.

Neither depends on an index. So a row gets one verdict wherever it is stored, shards and workers
agree without a first pass, and a patch cannot move the threshold for the next one.

Shapes: N pictures of a concept, R rivals, D dimensions.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from diet_core.data.dataset import breeds_dataset, built_in_dataset
from diet_core.data.reader import ImageReader
from diet_core.data.templates import TRAINING_TEMPLATES
from diet_core.io.base_model import load_base_model
from diet_core.models.encoder import Encoder, load_encoder
from diet_core.progress import Progress, Work
from diet_core.records.run import Run
from diet_core.records.scanner import Scanner
from diet_core.words.entries import entries
from diet_core.words.sentences import unrelated_rows
from diet_core.words.taxonomy import Forgotten, Taxonomy, get_taxonomy
from diet_core.words.well_known import well_known_names

# Chosen on the tuning concepts. Leads, gains and depths are differences of cosines.
_RIVALS = 64
_RIVALS_WEIGHT = 0.6
_LIKENESS_WEIGHT = 0.25
_RIDGE = 2  # of the vocabulary's mean variance
_DEPTH_PER_LEAD = 0.9  # the further the name leads its rivals, the lower the threshold may lie
_LEAST_DEPTH = 0.004
_KNOWN_NAME = 0.02  # the lead below which a name says nothing of its pictures
_DEPTH_OF_LIKENESS = 0.22
_LEAD_BY_NAME = 0.055
# How a second picture would differ from the first, which a single one cannot tell.
_TWO_PICTURES = 0.6
_USUAL_GAIN = 0.04

# Of a usual picture's cosine to the mean one. Another model's pictures have about 0.
_CONE = 0.4


def scanner_of(run: Run) -> Work[Scanner]:
    """Return the scanner that a policy's run keeps. Any other run's takes its model to fit."""
    if run.scanner:
        return run.scanner
    encoder = yield from load_encoder(run.settings.model, run.settings.portable_precision)
    load_base_model(run)
    return (yield from fit_scanner(run, encoder))


def fit_scanner(run: Run, encoder: Encoder) -> Work[Scanner]:
    metadata = run.metadata
    taxonomy = yield from get_taxonomy(encoder)
    usual = yield from _usual_picture(encoder)
    metric = _metric(taxonomy)
    directions, offsets = [], []
    for label, name in enumerate(metadata.concepts):
        yield Progress("Calibrating the scan", label, metadata.num_concepts)
        prompts = [each.format(name) for each in TRAINING_TEMPLATES]
        text, others = (yield from encoder.encode_text(prompts)).mean(0), _others(name, taxonomy)
        pictures = torch.tensor(metadata.image_embeddings[metadata.labels == label])
        if len(pictures):
            own = _by_pictures(pictures, text, others, usual, metric)
        else:
            own = _by_name(F.normalize(text, dim=0), others, taxonomy.mean)
        directions.append(own[0])
        offsets.append(own[1])
    return Scanner(
        concepts=np.repeat(np.arange(len(offsets)), list(map(len, offsets))),
        directions=torch.cat(directions).numpy(),
        offsets=torch.cat(offsets).numpy(),
        cone=(usual / (_CONE * usual @ usual)).numpy(),
    )


def _by_pictures(
    pictures: Tensor, text: Tensor, others: Tensor, usual: Tensor, metric: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the directions and offsets of a score that is 1 for a usual picture of it.

    It rises with the name's score and with likeness to the pictures. It falls by what any one
    rival has gained, which is how a sibling shows.
    """
    mean = pictures.mean(0)
    rivals = others[(others @ mean).topk(_RIVALS).indices]  # [R, D]
    lead = (text - rivals.mean(0)) @ mean
    # Each picture is compared with the others, as a new one would be.
    rest = (pictures.sum(0) - pictures) / max(len(pictures) - 1, 1)
    gain = ((pictures - rest) @ rivals.T).amax(-1).mean()
    if len(pictures) == 1:
        rest, gain = torch.lerp(usual, pictures, _TWO_PICTURES), torch.tensor(_USUAL_GAIN)
    alike = metric @ (mean - usual)
    likeness = ((pictures - usual) @ metric * (rest - usual)).sum(-1).mean()  # above `usual`'s
    if lead < _KNOWN_NAME:
        depth = _DEPTH_OF_LIKENESS * likeness.clamp_min(_LEAST_DEPTH)
        return alike[None] / depth, (alike @ usual + likeness)[None] / depth - 1
    in_words = text - _RIVALS_WEIGHT * rivals
    level = in_words @ mean - _RIVALS_WEIGHT * gain + _LIKENESS_WEIGHT * (alike @ usual + likeness)
    depth = _DEPTH_PER_LEAD * lead + _LEAST_DEPTH
    return (in_words + _LIKENESS_WEIGHT * alike) / depth, level / depth - 1


def _by_name(text: Tensor, others: Tensor, mean_text: Tensor) -> tuple[Tensor, Tensor]:
    """Return a score that is 0 where the name leads its rivals by enough."""
    nearness = F.normalize(others - mean_text, dim=-1) @ (text - mean_text)
    rivals = others[nearness.topk(_RIVALS).indices].mean(0)
    return (text - rivals)[None] / _LEAD_BY_NAME, torch.ones(1)


def _others(name: str, taxonomy: Taxonomy) -> Tensor:
    """Return the vocabulary and the well-known names, but for this one and its kinds. -> [R, D]"""
    rows = set(range(len(entries()))) - Forgotten.of([name]).maybe
    well_known = taxonomy.well_known[unrelated_rows(well_known_names(), [name])]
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
