"""Scan and patch a batch of stored picture embeddings (rows), without the model.

The scan scores each row for each concept, and a score of 0 or more is a hit (see scanner.py).
The patch imitates the edited model. It turns a hit x toward its concept's steering vector v, to
normalise((1 − s) x + s v), with the s at which its cosine to the concept's prompt is the target.

A row's result must not depend on its batch, but a matrix product's rounding does. So products
only decide clear cases. Borderline rows are scored, and all hits moved, row by row in float64.

Shapes: N rows, C concepts, P concepts whose pictures the edit moves, D dimensions.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from diet_core.io.edited_model import load_base_model
from diet_core.models.tower import linear_layers
from diet_core.records.run import Run
from diet_core.takedown.index import Index, Shard, blaming_file
from diet_core.takedown.scanner import Scanner
from diet_core.utils.errors import DietError
from diet_core.utils.phrasing import pluralize, quoted_list

_INSTEAD_OF_A_PATCH = (
    "Embed the pictures again with `diet embed`, or use an edit from `diet build`."
)
_UNITS_PER_CONCEPT = 2
_BORDERLINE = 1e-3  # a distance in score that is far more than float32's rounding error
# Limits on `Scanner.cone` · x, which was 1.2 to 2.6 for pictures, under 0.35 for another model's
# rows, and 0.5 to 0.8 for CLIP's texts. A rare picture may be as low as a text, so it takes a few.
_SURELY_FOREIGN, _OUTLIER = 0.5, 0.8
_MIN_OUTLIERS, _MIN_OUTLIER_SHARE = 4, 0.02
_MIN_SCORE_DROP = 0.004  # far above float16's rounding, so that a second patch changes nothing
_BISECTION_STEPS = 28
_MAX_ROUNDS = 64
_FLOAT16_ERROR = 2e-4  # of a cosine
_MIN_ALIGNMENT = 0.6  # as a share of an edited picture's. Chosen on the tuning concepts


@dataclass(frozen=True)
class SteeringVectors:
    """The direction in which the edited model moves each concept's pictures, and how far."""

    concepts: np.ndarray  # [P], their indices among the run's concepts
    prompts: np.ndarray  # [P, D], embedded by the untouched model
    directions: np.ndarray  # [P, D], unit length
    target_scores: np.ndarray  # [P], the edited pictures' median cosine to the prompt
    alignments: np.ndarray  # [P], their median cosine to the direction


@dataclass(frozen=True)
class RowScores:
    """The scan's result for one batch."""

    values: np.ndarray  # [N, C]
    is_usable: np.ndarray  # [N], false for a row that is zero or not finite
    foreign: int  # how many of the usable rows are not the model's pictures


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
    estimates = []
    for label in range(metadata.num_concepts):
        prompt = metadata.text_embeddings[label].astype(np.float64)
        pictures = run.concept_embeddings(label)
        before, after = pictures.before.astype(np.float64), pictures.after.astype(np.float64)
        has_dropped = (after - before) @ prompt < -_MIN_SCORE_DROP
        if has_dropped.any():
            moved = after[has_dropped]
            vector = _steering_vector(before[has_dropped], moved)
            target_score, alignment = np.median(moved @ prompt), np.median(moved @ vector)
            estimates.append((label, prompt, vector, target_score, alignment))
    if not (metadata.is_history_complete or _holds_only_gated_units(run, len(estimates))):
        raise DietError(
            "This run goes back to one of an earlier DIET Lab, which did not record every step. "
            "Its edit moves other pictures than those of the concepts that it has pictures of, so "
            f"a patch cannot stand for it. {_INSTEAD_OF_A_PATCH}"
        )
    labels, *columns = zip(*estimates, strict=True) if estimates else [()] * 5
    return SteeringVectors(np.array(labels, int), *map(np.array, columns))


def scan_rows(scanner: Scanner, rows: np.ndarray, cutoffs: np.ndarray | float = 0) -> RowScores:
    """Score each row for each concept. A score that is surely below its cutoff [C] is −inf."""
    dimensions = len(scanner.cone)
    if not rows.size:  # as when a whole batch is missing
        rows = np.zeros((len(rows), dimensions))
    if rows.shape[1] != dimensions:
        raise DietError(
            f"Its embeddings have {rows.shape[1]} dimensions, and those of the run's model have "
            f"{dimensions}. It was made with another model."
        )
    # A score is the minimum of linear functions, so their mean is a cheap upper bound on it.
    functions = [scanner.functions_of(concept) for concept in np.unique(scanner.concepts)]
    means = [directions.mean(0) for directions, _ in functions]
    with np.errstate(all="ignore"):
        rows32 = np.asarray(rows, np.float32)
        lengths = np.sqrt(np.einsum("nd,nd->n", rows32, rows32))
        is_usable = np.isfinite(lengths) & (lengths > 0)
        products = rows32 @ np.array([*means, scanner.cone]).T / lengths[:, None]  # [N, C + 1]
    upper_bounds = products[:, :-1] - [offsets.mean() for _, offsets in functions]
    is_candidate = is_usable[:, None] & (upper_bounds > cutoffs - _BORDERLINE)
    values = np.full(upper_bounds.shape, -np.inf)
    for concept in np.flatnonzero(is_candidate.any(0)):
        candidates = is_candidate[:, concept]
        values[candidates, concept] = _exact_scores(*functions[concept], rows[candidates])
    return RowScores(values, is_usable, _count_foreign(products[is_usable, -1]))


def scan_shard(
    scanner: Scanner, shard: Shard, counts: Counter[str], cutoffs: np.ndarray | float = 0
) -> Iterator[tuple[int, np.ndarray, RowScores]]:
    """Yield each batch as `Shard.batches` does, with its scores. Add its bad rows to `counts`."""
    with blaming_file(shard.path):
        for start, embeddings in shard.batches():
            scores = scan_rows(scanner, embeddings, cutoffs)
            counts.update(unusable=int((~scores.is_usable).sum()), foreign=scores.foreign)
            yield start, embeddings, scores


def scan_index(scanner: Scanner, index: Index) -> Iterator[tuple[int, np.ndarray, RowScores]]:
    """Yield the same for all shards, numbered through. At the end, refuse any foreign rows."""
    counts = {shard: Counter[str]() for shard in index.shards}
    for shard in index.shards:
        for start, embeddings, scores in scan_shard(scanner, shard, counts[shard]):
            yield shard.first_row + start, embeddings, scores
    require_own_rows(index, counts)


def require_own_rows(index: Index, counts: Mapping[Shard, Counter[str]]) -> None:
    """Refuse an index with rows that the scan cannot judge."""
    if not (shards := [shard for shard in counts if counts[shard]["foreign"]]):
        return
    foreign = sum(counts[shard]["foreign"] for shard in shards)
    names = [shard.path.relative_to(index.path).as_posix() for shard in shards]
    where = f", in {quoted_list(names)}," if index.folders else ""
    raise DietError(
        f"{index.path} cannot be used as an index. {foreign:,} of its "
        f"{pluralize(index.rows, 'row')}{where} do not look like the embeddings that the run's "
        "model gives pictures, so the scan cannot judge them. They are another model's, or those "
        "of texts, or were centred or projected after they were made."
    )


def patch_rows(
    scanner: Scanner, steering: SteeringVectors, rows: np.ndarray, scores: RowScores
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the rows that change, and their new values. Each keeps its length."""
    positions = np.flatnonzero((scores.values[:, steering.concepts] >= 0).any(1))
    patched = np.array(rows[positions])
    has_changed = np.zeros(len(positions), bool)
    is_hit = scores.values[positions] >= 0
    # Moving a row for one concept can make it a hit for another. So moved rows are scored again,
    # in the type in which they will be stored, until none moves.
    for _ in range(_MAX_ROUNDS):
        has_moved = np.zeros(len(positions), bool)
        for steered in np.flatnonzero(is_hit[:, steering.concepts].any(0)):
            prompt, target_score = steering.prompts[steered], steering.target_scores[steered]
            vector = steering.directions[steered]
            (hits,) = (is_hit[:, steering.concepts[steered]] & ~has_moved).nonzero()
            unit_rows = _normalize(patched[hits])
            is_too_high = _dot(unit_rows, prompt) > target_score + _MIN_SCORE_DROP
            moved = _steer(unit_rows[is_too_high], prompt, vector, target_score)
            patched[hits[is_too_high]] = moved * _lengths(patched[hits[is_too_high]])
            has_moved[hits[is_too_high]] = True
        if not has_moved.any():
            break
        has_changed |= has_moved
        is_hit[:] = False
        is_hit[has_moved] = scan_rows(scanner, patched[has_moved]).values >= 0
    return positions[has_changed], patched[has_changed]


def was_patched(steering: SteeringVectors, rows: np.ndarray) -> np.ndarray:  # -> [N, P]
    """Return which rows a patch has moved: they have the target score, and lie near the vector."""
    if not (len(steering.concepts) and rows.size):
        return np.zeros((len(rows), len(steering.concepts)), bool)
    with np.errstate(all="ignore"):
        unit_rows = _normalize(rows)
        at_target = abs(unit_rows @ steering.prompts.T - steering.target_scores) < _FLOAT16_ERROR
        is_aligned = unit_rows @ steering.directions.T > _MIN_ALIGNMENT * steering.alignments
        return at_target & is_aligned


def _holds_only_gated_units(run: Run, num_concepts: int) -> bool:
    """Return whether the edit of the vision tower could be Guarded's, for this many concepts.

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
    return int((rows | columns).sum()) <= _UNITS_PER_CONCEPT * num_concepts


def _count_foreign(cone_values: np.ndarray) -> int:
    outliers = int((cone_values < _OUTLIER).sum())
    are_many = outliers >= max(_MIN_OUTLIERS, _MIN_OUTLIER_SHARE * len(cone_values))
    return outliers if are_many else int((cone_values < _SURELY_FOREIGN).sum())


def _exact_scores(directions: np.ndarray, offsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    rows32 = np.asarray(rows, np.float32)
    scores = (rows32 @ directions.T / np.linalg.norm(rows32, axis=1)[:, None] - offsets).min(1)
    is_close = abs(scores) < _BORDERLINE
    scores[is_close] = (_dot(_normalize(rows[is_close])[:, None], directions) - offsets).min(1)
    return scores


def _steering_vector(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return the unit vector v for which a row of `after` is about  a · before + b · v.

    The model adds b · v and then normalises, which scales the rest by a. Centring the rows
    removes v, so a is the least-squares slope between the centred rows.
    """
    old, new = before - before.mean(0), after - after.mean(0)
    scale = (old * new).sum() / np.square(old).sum() if old.any() else 1
    return _normalize(after.mean(0) - scale * before.mean(0))


def _steer(rows: np.ndarray, prompt: np.ndarray, vector: np.ndarray, target: float) -> np.ndarray:
    """Turn unit rows toward `vector` until their cosine to the prompt is `target`, by bisection."""
    scores, alignments, vector_score = _dot(rows, prompt), _dot(rows, vector), _dot(vector, prompt)
    shares = np.zeros(len(rows))  # s
    for step in 0.5 ** np.arange(1, _BISECTION_STEPS):
        trial = shares + step
        lengths = np.sqrt(1 - 2 * trial * (1 - trial) * (1 - alignments))  # of (1 − s) x + s v
        is_above_target = scores + trial * (vector_score - scores) > target * lengths
        shares = np.where(is_above_target, trial, shares)
    return _normalize(rows + shares[:, None] * (vector - rows))


def _dot(rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Sum each row by itself, since a matrix product's rounding depends on the batch's shape."""
    return (rows * vector).sum(-1)


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(np.ascontiguousarray(rows, np.float64)).sum(-1, keepdims=True))


def _normalize(rows: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(rows, np.float64) / _lengths(rows)
