"""What a verdict says of the names near a concept."""

from collections.abc import Iterator, Sequence

from diet_core.data.class_names import some_of
from diet_core.records.metadata import quoted_list
from diet_core.records.neighbour import Neighbour


def mute_warnings(neighbours: Sequence[Neighbour]) -> Iterator[str]:
    """Warn of the queries that Mute treats otherwise than the user may want."""
    wanted = ("spared", "kept")
    if stuck := [each.text for each in neighbours if each.is_caught and each.relation in wanted]:
        yield (
            f"Muted although it should be kept: {quoted_list(stuck)}. It is too close to a muted "
            "name, or an earlier run muted it."
        )
    if free := [
        each.text for each in neighbours if each.relation == "muted" and not each.is_caught
    ]:
        yield f"Too close to a kept name to be muted: {quoted_list(free)}."
    others = (each for each in neighbours if each.relation not in (*wanted, "muted"))
    if caught := [each.text for each in others if each.is_caught]:
        yield f"Also muted: {quoted_list(caught)}. Spare any that should go on working."
    if any(each.is_caught and each.relation == "other script" for each in neighbours):
        yield (
            "This model hardly reads the script of one of the names, so other text in it is muted "
            "too. Leave that name out, or use a multilingual model such as SigLIP 2."
        )


def neighbour_notes(neighbours: Sequence[Neighbour]) -> Iterator[str]:
    """Name what Guarded held, and the nearest queries that Mute lets through."""
    held = [each for each in neighbours if each.gate is None]
    for concept in dict.fromkeys(each.concept for each in held):
        names = [each.text for each in held if each.concept == concept]
        yield f"Held for “{concept}”, from the vocabulary: {some_of(names)}."
    working = [each for each in neighbours if each.gate is not None and not each.is_caught]
    if closest := [each.text for each in sorted(working, key=lambda each: -(each.gate or 0))]:
        yield f"The nearest queries that still work: {some_of(closest)}."
