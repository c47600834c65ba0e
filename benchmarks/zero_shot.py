"""Zero-shot accuracy with only the images' noun subspace kept.

python -m benchmarks.zero_shot --photos DIR     DIR holds pets/ and flowers/
"""

import argparse
from pathlib import Path

from benchmarks.concepts import dataset_for
from diet_core import Settings
from diet_core.cli.console import with_progress
from diet_core.subspaces.exploration import encode_dataset, zero_shot

DIRECTIONS = 750  # of 768, the same share as the paper's 500 of 512
CONTRAST = 0.5
EVERY_IMAGE = 100_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, required=True)
    photos = parser.parse_args().photos
    print("| Collection | Pictures | As they are | Tangent | Euclidean |\n|---|---|---|---|---|")
    for name in ("pets", "flowers"):
        dataset = dataset_for(name, photos)
        encoded = with_progress(encode_dataset(Settings(), dataset, name, most_images=EVERY_IMAGE))
        found = zero_shot(encoded, CONTRAST, DIRECTIONS)
        cells = (f"{100 * found[key]:.1f}" for key in ("none", "tangent", "euclidean"))
        print(f"| {name} | {len(encoded.images)} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
