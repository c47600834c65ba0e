"""Format numbers and lists for use in a sentence, and text for a spreadsheet."""

from collections.abc import Iterable, Sequence

_MAX_QUOTED = 6


def percent(fraction: float) -> str:
    return f"{100 * fraction:.0f}%"


def precise_percent(fraction: float) -> str:
    """Return a percentage, with a decimal if it is small: a few sentences in a thousand matter."""
    return f"{fraction:.1%}" if 0 < fraction < 0.05 else percent(fraction)


def pluralize(count: int, noun: str) -> str:
    """Return a count with its noun, as in “2 shots”."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def joined(phrases: Iterable[str], conjunction: str = "and") -> str:
    """Return one phrase or more, as in “tags, searches and probes”."""
    *others, last = phrases
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def quoted_list(names: Iterable[str]) -> str:
    """Return one name or more, quoted and joined for a sentence. A long list is cut short."""
    quoted = [f"“{name}”" for name in names]
    if len(quoted) > _MAX_QUOTED:
        quoted[_MAX_QUOTED - 1 :] = [f"{len(quoted) + 1 - _MAX_QUOTED} more"]
    return joined(quoted)


def short_list(names: Sequence[str], most: int = 8) -> str:
    """Return the first names joined by commas, as in “pug, beagle and 10 more”."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def spreadsheet_cell(value: object) -> object:
    """Return the value, with a ' in front if it is a text that a spreadsheet would evaluate."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
