"""One query's results before and after an edit, on the old index and on a rebuilt one."""

from typing import Any

import numpy as np

from diet_core.figures.cards import Card, image_card, tile
from diet_core.figures.run_view import make_board
from diet_core.records.run import Run, is_muted
from diet_core.utils.phrasing import pluralize

MOST_RESULTS = 8


def search_board(
    run: Run, query: str, before: np.ndarray, after: np.ndarray, backwards: bool
) -> dict[str, Any]:
    """Return the rankings. `before` and `after` are the query's unit embeddings [D]."""
    metadata = run.metadata
    state = "muted" if is_muted(before, after) else "not muted"
    remark = f"“{query}” is {state}." if run.result.edit.changes_texts else ""
    rows = _searched_rows(run)
    if not len(rows):
        return {"message": f"{remark} This run has no pictures to search.".strip()}

    def results(title: str, index: np.ndarray, text: np.ndarray) -> tuple[str, list[Card]]:
        tiles = result_tiles(run, index, text, backwards)
        hits = sum(result["tone"] == "concept" for result in tiles)
        return f"{title}: {hits} of {len(tiles)} show {metadata.subject}", tiles

    strips = [
        results("The untouched model", metadata.image_embeddings, before),
        results("The edited model, on the old index", metadata.image_embeddings, after),
        results("The edited model, on a rebuilt index", run.result.image_embeddings, after),
    ]
    share = np.mean(metadata.labels[rows] < metadata.num_concepts)
    caption = (
        f"The {'last' if backwards else 'best'} of {pluralize(len(rows), 'picture')}, from the "
        f"left. An index is the pictures' stored embeddings. By chance, {share:.0%} of the results "
        "would show the concept, which is framed in orange."
    )
    card = image_card("service", f"A search for “{query}”", caption, dict(strips))
    return make_board([card], metadata.images) | {"message": remark}


def result_tiles(
    run: Run, index: np.ndarray, text: np.ndarray, backwards: bool = False
) -> list[Card]:
    """Return the first results for a query [D], in an index [N, D] of the run's images."""
    metadata, rows = run.metadata, _searched_rows(run)
    scores = index[rows] @ text
    top = rows[np.argsort(scores if backwards else -scores, kind="stable")[:MOST_RESULTS]]
    concepts = metadata.num_concepts
    return [
        tile(int(row), metadata.class_names[label], tone="concept" if label < concepts else "")
        for row, label in zip(top, metadata.labels[top], strict=True)
    ]


def _searched_rows(run: Run) -> np.ndarray:
    """Return the test images. The shots count only if nothing is held out."""
    metadata = run.metadata
    return np.array(metadata.rows("retained") + (metadata.rows("heldout") or metadata.rows("shot")))
