"""Scan and patch, as pure functions of a batch of stored embeddings.

A row's verdict and its patch do not depend on its batch. Matrix products, whose rounding does,
only settle the clear cases. The others are judged, and all are moved, one by one in float64.

Shapes: N rows, C concepts, D dimensions.
"""

from dataclasses import dataclass

import numpy as np

from diet_core.io.edited_model import load_base_model
from diet_core.models.tower import linear_layers
from diet_core.records.run import Run
from diet_core.takedown.scanner import Scanner
from diet_core.utils.errors import DietError

_INSTEAD_OF_A_PATCH = (
    "Embed the pictures again with `diet embed`, or use an edit from `diet build`."
)
_UNITS_PER_CONCEPT = 2
_SLACK = 1e-3  # of a score, and far more than float32 gets wrong
_FEWEST_OUTLIERS = 4  # one odd picture says nothing of a model
_SETTLED = 0.004  # in cosine. Far more than float16 rounds away, or a second patch would go on
_HALVINGS = 28
_MOST_ROUNDS = 64
_ROUNDING = 2e-4  # of a cosine, in float16
_FAR_ALONG = 0.6  # of the way that a usual picture is pushed. Chosen on the tuning concepts


@dataclass(frozen=True)
class SteeringVectors:
    """What the edited model does to a concept's pictures: it moves them until they score as low."""

    concepts: np.ndarray  # [P], those whose pictures it moves
    prompts: np.ndarray  # [P, D], by the untouched model
    directions: np.ndarray  # [P, D], unit length
    target_scores: np.ndarray  # [P], the score for the prompt at which a picture ends up
    alignments: np.ndarray  # [P], the cosine to the direction at which a usual picture ends up


@dataclass(frozen=True)
class Scores:
    """A batch's scores [N, C], and which rows are usable [N]."""

    values: np.ndarray
    is_usable: np.ndarray
    outliers: int  # the usable rows outside the model's cone


def steering_vectors_of(run: Run) -> SteeringVectors:
    """Estimate each concept's vector from its pictures' embeddings before and after the edit.

    Raises DietError if the edit moves other pictures too, since a patch would then be wrong.
    """
    metadata = run.metadata
    for step in metadata.history:
        if step.moves_every_picture:
            raise DietError(
                f"{step.method_title} moves every picture, so a patch of some rows cannot stand "
                f"for it. {_INSTEAD_OF_A_PATCH}"
            )
    found = []
    for label in range(metadata.num_concepts):
        prompt = metadata.text_embeddings[label].astype(np.float64)
        pictures = run.concept_embeddings(label)
        before, after = pictures.before.astype(np.float64), pictures.after.astype(np.float64)
        has_fallen = (after - before) @ prompt < -_SETTLED
        if has_fallen.any():
            moved = after[has_fallen]
            push, target_score = _push(before[has_fallen], moved), np.median(moved @ prompt)
            found.append((label, prompt, push, target_score, np.median(moved @ push)))
    if not (metadata.is_history_complete or _holds_only_gated_units(run, len(found))):
        raise DietError(
            "This run goes back to one of an earlier DIET Lab, which did not record every step. "
            "Its edit moves other pictures than those of the concepts that it has pictures of, so "
            f"a patch cannot stand for it. {_INSTEAD_OF_A_PATCH}"
        )
    labels, *parts = zip(*found, strict=True) if found else [()] * 5
    return SteeringVectors(np.array(labels, int), *map(np.array, parts))


def _holds_only_gated_units(run: Run, concepts: int) -> bool:
    """Return whether the edit changes no more of the vision tower than Guarded does for so many.

    Guarded replaces two hidden units of the readout for a concept: two rows of the first
    feed-forward matrix, and the same columns of the second. Other methods change whole matrices.
    """
    backbone, edit = load_base_model(run), run.result.edit
    layers = linear_layers(backbone.tower.readout.mlp).values()
    first, second = (backbone.slice_of(layer).parameter for layer in layers)
    if edit.vision_parameters != {first, second}:
        return not edit.changes_images
    edited = backbone.edited_tensors(edit)
    rows = (edited[first] != backbone.model.get_parameter(first)).any(1)
    columns = (edited[second] != backbone.model.get_parameter(second)).any(0)
    return int((rows | columns).sum()) <= _UNITS_PER_CONCEPT * concepts


def scan_rows(scanner: Scanner, rows: np.ndarray, floors: np.ndarray | float = 0) -> Scores:
    """Score each row for each concept, but give −inf where it is surely under a concept's floor.

    A row of zeros, or with a NaN, is not usable.
    """
    dimensions = len(scanner.cone)
    if not rows.size:  # as when a whole batch is missing
        rows = np.zeros((len(rows), dimensions))
    if rows.shape[1] != dimensions:
        raise DietError(
            f"Its embeddings have {rows.shape[1]} dimensions, and those of the run's model have "
            f"{dimensions}. It was made with another model."
        )
    scores = _scores_of(scanner, rows, floors)
    if scores.outliers >= max(_FEWEST_OUTLIERS, scores.is_usable.sum() / 2):
        raise DietError(
            "Its embeddings are not where the run's model puts pictures. They are another "
            "model's, or those of texts, or were centred or projected after they were made."
        )
    return scores


def _scores_of(scanner: Scanner, rows: np.ndarray, floors: np.ndarray | float = 0) -> Scores:
    # The mean of a concept's functions is never under the lowest, and rules most rows out.
    functions = [scanner.functions_of(concept) for concept in np.unique(scanner.concepts)]
    means = [directions.mean(0) for directions, _ in functions]
    with np.errstate(all="ignore"):
        quick = np.asarray(rows, np.float32)
        lengths = np.sqrt(np.einsum("nd,nd->n", quick, quick))
        is_usable = np.isfinite(lengths) & (lengths > 0)
        products = quick @ np.array([*means, scanner.cone]).T / lengths[:, None]
    outliers = int((products[is_usable, -1] < 1).sum())
    bounds = products[:, :-1] - [offsets.mean() for _, offsets in functions]
    is_near = is_usable[:, None] & (bounds > floors - _SLACK)
    values = np.full(bounds.shape, -np.inf)
    for concept in np.flatnonzero(is_near.any(0)):
        near = is_near[:, concept]
        values[near, concept] = _lowest(*functions[concept], rows[near])
    return Scores(values, is_usable, outliers)


def patch_rows(
    scanner: Scanner, steering: SteeringVectors, rows: np.ndarray, scores: Scores
) -> tuple[np.ndarray, np.ndarray]:
    """Return the places of the rows that change, and their new values. Each keeps its length."""
    places = np.flatnonzero((scores.values[:, steering.concepts] >= 0).any(1))
    patched = np.array(rows[places])
    has_changed = np.zeros(len(places), bool)
    is_hit = scores.values[places] >= 0
    # One concept's push can make a row due for another's. It is judged as it will be stored.
    for _ in range(_MOST_ROUNDS):
        has_moved = np.zeros(len(places), bool)
        for place in np.flatnonzero(is_hit[:, steering.concepts].any(0)):
            prompt, target_score = steering.prompts[place], steering.target_scores[place]
            (hits,) = (is_hit[:, steering.concepts[place]] & ~has_moved).nonzero()
            units = _unit(patched[hits])
            is_due = _dot(units, prompt) > target_score + _SETTLED
            moved = _lowered(units[is_due], prompt, steering.directions[place], target_score)
            patched[hits[is_due]] = moved * _lengths(patched[hits[is_due]])
            has_moved[hits[is_due]] = True
        if not has_moved.any():
            break
        has_changed |= has_moved
        is_hit[:] = False
        is_hit[has_moved] = _scores_of(scanner, patched[has_moved]).values >= 0
    return places[has_changed], patched[has_changed]


def was_patched(steering: SteeringVectors, rows: np.ndarray) -> np.ndarray:  # -> [N, P]
    """Return which rows a patch has moved: those at the target score, far along the vector."""
    if not (len(steering.concepts) and rows.size):
        return np.zeros((len(rows), len(steering.concepts)), bool)
    with np.errstate(all="ignore"):
        units = _unit(rows)
        is_level = abs(units @ steering.prompts.T - steering.target_scores) < _ROUNDING
        return is_level & (units @ steering.directions.T > _FAR_ALONG * steering.alignments)


def _push(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return the unit p for which a row of `after` is about  a · before + b · p.

    The model adds its push and then normalises, so all else shrinks by a, which the spread shows.
    """
    old, new = before - before.mean(0), after - after.mean(0)
    shrinking = (old * new).sum() / np.square(old).sum() if old.any() else 1
    return _unit(after.mean(0) - shrinking * before.mean(0))


def _lowered(
    units: np.ndarray, prompt: np.ndarray, push: np.ndarray, target_score: float
) -> np.ndarray:
    """Turn each unit toward the push until it has the target score, by bisection."""
    scores, alignments, lowest = _dot(units, prompt), _dot(units, push), _dot(push, prompt)
    shares = np.zeros(len(units))
    for step in 0.5 ** np.arange(1, _HALVINGS):
        tried = shares + step
        lengths = np.sqrt(1 - 2 * tried * (1 - tried) * (1 - alignments))
        shares = np.where(
            scores + tried * (lowest - scores) > target_score * lengths, tried, shares
        )
    return _unit(units + shares[:, None] * (push - units))


def _lowest(directions: np.ndarray, offsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    quick = np.asarray(rows, np.float32)
    scores = (quick @ directions.T / np.linalg.norm(quick, axis=1)[:, None] - offsets).min(1)
    is_close = abs(scores) < _SLACK
    scores[is_close] = (_dot(_unit(rows[is_close])[:, None], directions) - offsets).min(1)
    return scores


def _dot(rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Sum each row by itself. A matrix product rounds by the shape of the whole batch."""
    return (rows * vector).sum(-1)


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(np.ascontiguousarray(rows, np.float64)).sum(-1, keepdims=True))


def _unit(rows: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(rows, np.float64) / _lengths(rows)
