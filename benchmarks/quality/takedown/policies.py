"""The policies that are measured. None lists a query or a label that it is measured with."""

import json
from collections.abc import Sequence
from pathlib import Path

from benchmarks.quality.concepts import COARSE_NAMES
from benchmarks.quality.service.index import COLLECTIONS, shots_of
from diet_core.words.shared_prompts import read_lines

REAL_CONCEPTS = ["starbucks", "ferrari", "squirtle", "charmander", "van gogh"]
_WITH_PICTURES = [
    *REAL_CONCEPTS,
    *("bmw", "mcdonalds", "pepsi", "porsche", "pikachu", "bulbasaur", "mewtwo"),
    *("raphael", "rembrandt", "renoir"),
]
_CHARACTERS_AND_BRANDS = 9  # the first groups of the well-known names


def hundred_concepts() -> list[str]:
    """Return the 15 that have pictures, and 85 characters and brands that have none."""
    groups = [line.partition(": ")[2].split("; ") for line in read_lines("well-known.txt")]
    names = [name for group in groups[:_CHARACTERS_AND_BRANDS] for name in group[1:]]
    names = [name for name in names if name not in _WITH_PICTURES]
    return [*_WITH_PICTURES, *names[:: len(names) // 90]][:100]


def write_policy(path: Path, model: str, concepts: Sequence[str], photos: Path) -> Path:
    """Write a policy with ten coarse labels, and the shots of each concept that has photos."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_name("labels.txt").write_text("\n".join(COARSE_NAMES), "utf-8")
    lines = [f"model = {json.dumps(model)}", 'labels = "labels.txt"']
    for name in concepts:
        lines += ["[[concept]]", f"name = {json.dumps(name)}"]
        for collection in COLLECTIONS:
            if (photos / collection / name.replace(" ", "_")).is_dir():
                shots = [str(shot.resolve()) for shot in shots_of(photos, collection, name)]
                lines.append(f"pictures = {json.dumps(shots)}")
    path.write_text("\n".join(lines), "utf-8")
    return path
