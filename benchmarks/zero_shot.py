"""Zero-shot accuracy with only the images' noun subspace kept.

python -m benchmarks.zero_shot --photos DIR [--model ID] [--all-words]

DIR holds pets/ and flowers/
"""

import argparse
from pathlib import Path

from benchmarks.concepts import dataset_for
from diet_core import Settings
from diet_core.cli.console import with_progress
from diet_core.config.model_names import DEFAULT_MODEL
from diet_core.subspaces.exploration import encode_dataset, zero_shot

SHARE_OF_DIRECTIONS = 500 / 512  # as in the paper
CONTRAST = 0.5
EVERY_IMAGE = 100_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, required=True)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--all-words", action="store_true", help="as the paper does, and slowly")
    arguments = parser.parse_args()
    settings = Settings(model=arguments.model)
    print("| Collection | Pictures | As they are | Tangent | Euclidean |\n|---|---|---|---|---|")
    for name in ("pets", "flowers"):
        dataset = dataset_for(name, arguments.photos)
        encoded = with_progress(
            encode_dataset(
                settings, dataset, name, all_words=arguments.all_words, most_images=EVERY_IMAGE
            )
        )
        directions = round(SHARE_OF_DIRECTIONS * encoded.embeddings.shape[1])
        found = zero_shot(encoded, CONTRAST, directions)
        cells = (f"{100 * found[key]:.1f}" for key in ("none", "tangent", "euclidean"))
        print(f"| {name} | {len(encoded.images)} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
