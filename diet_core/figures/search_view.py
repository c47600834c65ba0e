"""One query's results before and after an edit, on the old index and on a rebuilt one.

Shapes: P pictures, D dimensions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from diet_core.audit.pictures import ArrayPair
from diet_core.data.class_names import name_key
from diet_core.figures.cards import Card, image_card, tile
from diet_core.figures.run_view import make_board
from diet_core.records.metadata import ImageRecord
from diet_core.records.run import Run, is_muted
from diet_core.utils.phrasing import pluralize

MOST_RESULTS = 8


@dataclass(frozen=True)
class SearchedPictures:
    """The pictures that a search ranks, each with the name of its class."""

    records: Sequence[ImageRecord]
    names: Sequence[str]
    embeddings: ArrayPair  # [P, D]

    @classmethod
    def of_run(cls, run: Run) -> "SearchedPictures":
        """Return the run's test images. The shots count only if nothing is held out."""
        metadata = run.metadata
        rows = metadata.rows("retained") + (metadata.rows("heldout") or metadata.rows("shot"))
        records = [metadata.images[row] for row in rows]
        names = [metadata.class_names[record.label] for record in records]
        embeddings = metadata.image_embeddings[rows], run.result.image_embeddings[rows]
        return cls(records, names, embeddings)

    def __add__(self, other: "SearchedPictures") -> "SearchedPictures":
        before, after = map(np.concatenate, zip(self.embeddings, other.embeddings, strict=True))
        records, names = [*self.records, *other.records], [*self.names, *other.names]
        return SearchedPictures(records, names, (before, after))

    def showing(self, classes: Sequence[str]) -> np.ndarray:  # -> [P], booleans
        return np.isin(list(map(name_key, self.names)), list(map(name_key, classes)))

    def tiles(self, scores: np.ndarray, concepts: Sequence[str]) -> list[Card]:
        """Return the first results by these scores [P], with the concepts' pictures framed."""
        tones = np.where(self.showing(concepts), "concept", "").tolist()
        return [
            tile(row, self.names[row], tone=tones[row]) for row in first_results(scores).tolist()
        ]


def first_results(scores: np.ndarray) -> np.ndarray:
    return np.argsort(-scores, kind="stable")[:MOST_RESULTS]


def search_board(
    run: Run, pictures: SearchedPictures, query: str, embedded: ArrayPair, backwards: bool
) -> dict[str, Any]:
    """Return the rankings. `embedded` is the query's unit embedding [D], before and after."""
    metadata, (before, after) = run.metadata, embedded
    state = "muted" if is_muted(before, after) else "not muted"
    remark = f"“{query}” is {state}." if run.result.edit.changes_texts else ""

    def results(title: str, scores: np.ndarray) -> tuple[str, list[Card]]:
        tiles = pictures.tiles(-scores if backwards else scores, metadata.concepts)
        hits = sum(result["tone"] == "concept" for result in tiles)
        return f"{title}: {hits} of {len(tiles)} show {metadata.subject}", tiles

    old_index, new_index = pictures.embeddings
    strips = [
        results("The untouched model", old_index @ before),
        results("The edited model, on the old index", old_index @ after),
        results("The edited model, on a rebuilt index", new_index @ after),
    ]
    share = pictures.showing(metadata.concepts).mean()
    caption = (
        f"The {'last' if backwards else 'best'} of {pluralize(len(old_index), 'picture')}, from "
        "the left. An index is the pictures' stored embeddings. "
    )
    caption += (
        f"By chance, {share:.0%} of the results would show the concept, which is framed in orange."
        if share
        else f"None of these pictures is labelled {metadata.subject}."
    )
    card = image_card("service", f"A search for “{query}”", caption, dict(strips))
    return make_board([card], pictures.records) | {"message": remark}
