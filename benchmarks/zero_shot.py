"""Zero-shot accuracy with only the pictures' noun subspace kept.

python -m benchmarks.zero_shot --photos DIR     DIR holds pets/ and flowers/
"""

import argparse
from pathlib import Path

from benchmarks.concepts import collection_for
from diet_core import Settings
from diet_core.commands import with_progress
from diet_core.words.exploring import gather, zero_shot

DIRECTIONS = 750  # of 768, the same share as the paper's 500 of 512
CONTRAST = 0.5
EVERY_PICTURE = 100_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, required=True)
    photos = parser.parse_args().photos
    print("| Collection | Pictures | As they are | Tangent | Euclidean |\n|---|---|---|---|---|")
    for name in ("pets", "flowers"):
        collection = collection_for(name, photos)
        material = with_progress(gather(Settings(), collection, name, most_pictures=EVERY_PICTURE))
        found = zero_shot(material, CONTRAST, DIRECTIONS)
        cells = (f"{100 * found[key]:.1f}" for key in ("none", "tangent", "euclidean"))
        print(f"| {name} | {len(material.pictures)} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
