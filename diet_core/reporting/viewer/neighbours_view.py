"""The names that Guarded held, or the queries that Mute catches, as a card."""

from collections.abc import Sequence

from diet_core.data.class_names import join_class_names
from diet_core.records.neighbour import Neighbour
from diet_core.reporting.viewer.cards import Card, cell, table_card

_MOST_WORKING = 12  # of the queries that are not caught, the closest
_KINDS = {
    "muted": "a name to mute",
    "kind": "a kind of the concept",
    "spared": "spared by you",
    "kept": "a name to keep",
    "look-alike": "from the vocabulary",
    "similar words": "similar words",
    "other script": "unrelated, in another script",
}


def neighbours_card(neighbours: Sequence[Neighbour]) -> Card:
    """Return the table of a run's neighbours, of which there has to be at least one."""
    return _held(neighbours) if neighbours[0].gate is None else _caught(neighbours)


def _held(neighbours: Sequence[Neighbour]) -> Card:
    def listed(concept: str, relation: str) -> str:
        own = (each for each in neighbours if (each.concept, each.relation) == (concept, relation))
        return join_class_names(each.text for each in own) or "none"

    concepts = dict.fromkeys(each.concept for each in neighbours)
    relations = ("parent", "look-alike", "well-known")
    rows = [[each, *(listed(each, relation) for relation in relations)] for each in concepts]
    caption = (
        "Guarded found these in its vocabulary, by the shots, and held their scores. To hold "
        "another name more firmly, add it to the names to keep."
    )
    columns = ["Concept", "Parent", "Look-alikes, the nearest first", "Well-known names"]
    return table_card("neighbours", "Held names", caption, columns, rows)


def _caught(neighbours: Sequence[Neighbour]) -> Card:
    ranked = sorted(neighbours, key=lambda each: -(each.gate or 0))
    closest = [each for each in ranked if not each.is_caught][:_MOST_WORKING]
    rows: list[list[str | Card]] = [
        [
            each.text,
            cell("Muted", "fail") if each.is_caught else cell("Works", "unmeasured"),
            cell(f"{each.gate:.2f} for “{each.concept}”", "long"),
            _KINDS[each.relation],
        ]
        for each in ranked
        if each.is_caught or each.relation in ("spared", "kind") or each in closest
    ]
    caption = (
        "A gate gives about 1 for its name and 0 for other text, and opens about halfway. To let "
        "a query or a kind through, add it to the names to spare and run again."
    )
    return table_card(
        "neighbours", "Nearby queries", caption, ["Query", "Now", "Gate", "What it is"], rows
    )
