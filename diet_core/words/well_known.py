"""Well-known characters, brands, painters, landmarks and people, which WordNet lacks."""

from functools import cache
from itertools import cycle

from diet_core.data.templates import TRAINING_TEMPLATES
from diet_core.words.shipped import SharedPrompts, read_lines


@cache
def well_known_names() -> list[str]:
    """Return the names. Each line of their file is one group, as “painter: monet; manet”."""
    lines = read_lines("well-known.txt")
    return [name for line in lines for name in line.partition(": ")[2].split("; ")]


@cache
def _prompts() -> list[str]:
    # Half are bare, as people type them into a search box.
    templates = cycle(each for template in TRAINING_TEMPLATES[1:] for each in ("{}", template))
    return [next(templates).format(name) for name in well_known_names()]


WELL_KNOWN = SharedPrompts("well-known", "well-known names", _prompts)
