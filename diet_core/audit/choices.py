"""What a user can ask of an audit: which checks, and in which words."""

import re
from collections.abc import Iterable

from diet_core.audit.catalogue import CHECKS, INDEX_CHECKS
from diet_core.data import limits
from diet_core.data.class_names import split_class_names
from diet_core.errors import DietError

# As {name}, {0}, {{ label }}, <class>, [CLASS] and %s.
_PLACEHOLDER = re.compile(r"\{+\s*\w*\s*\}+|[<\[](name|class|label|concept)[>\]]|%s", re.IGNORECASE)


def read_checks(given: Iterable[str], has_index: bool = False) -> tuple[str, ...]:
    """Return the checks that these texts list, in the audit's order. No text means the usual."""
    texts = list(given)
    names = " ".join(texts).lower().replace("-", "_").replace(",", " ").split()
    offered = CHECKS | INDEX_CHECKS if has_index else CHECKS
    unknown = [name for name in names if name not in offered]
    if unknown and unknown[0] in INDEX_CHECKS:
        raise DietError(f"The check {unknown[0]} needs an index. Give one with --index.")
    if unknown or (texts and not names):
        problem = f"There is no check called “{unknown[0]}”" if unknown else "No check is named"
        raise DietError(f"{problem}. Choose from: {', '.join(offered)}.")
    usual = [*INDEX_CHECKS, "ordinary_queries"] if has_index else CHECKS
    return tuple(name for name in offered if name in (names or usual))


def read_wordings(given: Iterable[str], most: int | None = limits.WORDINGS) -> list[str]:
    """Return templates, each with one {}, and other names for the concept.

    Lines and semicolons part wordings. Commas part only names, since a template may hold one.
    """
    wordings = []
    for typed in (each.strip() for text in given for each in re.split(r"[;\n]", text)):
        wording, places = _PLACEHOLDER.subn("{}", typed)
        if places > 1:
            raise DietError(
                f"“{typed[:80]}” has {places} places for the name. Separate wordings by semicolons."
            )
        if re.search("[{}]", wording.replace("{}", "")):
            raise DietError(f"“{typed[:80]}” has a stray brace. Write {{}} where the name goes.")
        wordings += [wording] if places else split_class_names(wording)
    if most and len(set(wordings)) > most:
        raise DietError(
            f"That is more than the limit of {most} wordings. An audit with --index has none."
        )
    return wordings
