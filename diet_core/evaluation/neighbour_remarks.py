"""What a verdict says of the names and sentences that an edit reaches."""

from collections.abc import Iterator, Sequence

from diet_core.phrasing import some_of
from diet_core.records.neighbour import Neighbour
from diet_core.records.run import SentenceCheck


def neighbour_notes(neighbours: Sequence[Neighbour], check: SentenceCheck | None) -> Iterator[str]:
    """Name what Guarded held, and say how far Mute reaches."""
    held = [each for each in neighbours if each.gate is None]
    for concept in dict.fromkeys(each.concept for each in held):
        names = [each.text for each in held if each.concept == concept]
        yield f"Held for “{concept}”, from the vocabulary: {some_of(names)}."
    if check:
        yield (
            f"Of {check.sentences:,} held-out everyday sentences about other things, the edit "
            f"changes {check.changed} ({check.share:.1%})."
        )
    if kinds := [each.text for each in neighbours if each.relation == "kind" and each.is_caught]:
        yield f"Muted as kinds: {some_of(kinds)}."
    unasked = (each for each in neighbours if each.relation not in ("muted", "kind"))
    if caught := [each.text for each in unasked if each.is_caught]:
        yield f"Also muted, as the model reads them as the concept: {some_of(caught)}."
    if kinds or caught:
        yield "Spare any of those that should go on working."
    working = [each for each in neighbours if each.gate is not None and not each.is_caught]
    if closest := [each.text for each in sorted(working, key=lambda each: -(each.gate or 0))]:
        yield f"The nearest queries that still work: {some_of(closest)}."
