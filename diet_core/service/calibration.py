"""Fit the scanner: for each concept, one direction and a threshold.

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

# Chosen on the tuning concepts. All but the weights are differences of cosines.
_RIVALS = 64
_RIVALS_WEIGHT = 0.7
_LIKENESS_WEIGHT = 0.15
_DEPTH_PER_LEAD = 0.78  # the further the name leads its rivals, the lower the threshold may lie
_LEAST_DEPTH = 0.007
_KNOWN_NAME = 0.02  # the lead below which a name says nothing of its pictures
_DEPTH_OF_LIKENESS = 0.1
_LEAD_BY_NAME = 0.055
_TWO_PICTURES = 0.75  # how alike they are, which a single picture cannot tell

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
    fitted = []
    for label, name in enumerate(metadata.concepts):
        yield Progress("Calibrating the scan", label, metadata.num_concepts)
        wordings = yield from encoder.encode_text(
            [each.format(name) for each in TRAINING_TEMPLATES]
        )
        pictures = torch.tensor(metadata.image_embeddings[metadata.labels == label])
        others = _other_prompts(name, taxonomy)
        if len(pictures):
            fitted.append(_by_pictures(pictures, wordings.mean(0), others))
        else:
            fitted.append(_by_name(F.normalize(wordings.mean(0), dim=0), others, taxonomy.mean))
    directions, offsets = (torch.stack(each).numpy() for each in zip(*fitted, strict=True))
    return Scanner(directions, offsets, (yield from _cone(encoder)))


def _by_pictures(pictures: Tensor, text: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """Return the w and t of  w · x − t,  which is 1 for a usual picture of the concept."""
    mean = pictures.mean(0)
    rivals = others[(others @ mean).topk(_RIVALS).indices].mean(0)
    lead = (text - rivals) @ mean
    # Each picture is compared with the others, as a new one would be.
    likeness = (F.normalize(pictures.sum(0) - pictures, dim=-1) * pictures).sum(-1).mean()
    if len(pictures) == 1:
        likeness = torch.tensor(_TWO_PICTURES)
    if lead < _KNOWN_NAME:
        return F.normalize(mean, dim=0) / _DEPTH_OF_LIKENESS, likeness / _DEPTH_OF_LIKENESS - 1
    in_words = text - _RIVALS_WEIGHT * rivals
    direction = in_words + _LIKENESS_WEIGHT * F.normalize(mean, dim=0)
    usual = in_words @ mean + _LIKENESS_WEIGHT * likeness
    depth = _DEPTH_PER_LEAD * lead + _LEAST_DEPTH
    return direction / depth, usual / depth - 1


def _by_name(text: Tensor, others: Tensor, mean_text: Tensor) -> tuple[Tensor, Tensor]:
    """Return the w and t of a score that is 0 where the name leads its rivals by enough."""
    nearness = F.normalize(others - mean_text, dim=-1) @ (text - mean_text)
    rivals = others[nearness.topk(_RIVALS).indices].mean(0)
    return (text - rivals) / _LEAD_BY_NAME, torch.tensor(1.0)


def _other_prompts(name: str, taxonomy: Taxonomy) -> Tensor:
    """Return the vocabulary and the well-known names, but for this one and its kinds. -> [R, D]"""
    rows = set(range(len(entries()))) - Forgotten.of([name]).maybe
    well_known = taxonomy.well_known[unrelated_rows(well_known_names(), [name])]
    return torch.cat([taxonomy.embeddings[taxonomy.both_prompts(rows)], well_known])


def _cone(encoder: Encoder) -> Work[np.ndarray]:
    """Return the axis of the narrow cone in which a model puts all pictures, scaled to its edge."""
    classes = [*built_in_dataset().classes.values(), *[*breeds_dataset().classes.values()][::3]]
    images = ImageReader().read_all(files[0] for files in classes)
    _, embeddings = yield from encoder.encode_images(images, encoder.tower.readout_layer)
    mean = embeddings.mean(0)
    return mean / (_CONE * mean @ mean)
