"""Build assets/breeds from photos of the Oxford-IIIT Pet data set, in a folder for each breed.

python -m scripts.build_breeds DIR
"""

import argparse
from pathlib import Path

from PIL import Image

from diet_core.data.dataset import BREEDS_FOLDER

# Groups of look-alikes, and none of the concepts that the docs report.
BREEDS = [
    *("pug", "american_bulldog", "chihuahua"),
    *("pomeranian", "keeshond"),
    *("samoyed", "great_pyrenees"),
    *("siamese", "birman", "persian"),
    *("bengal", "egyptian_mau"),
]
PHOTOS_PER_BREED = 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pets", type=Path)
    pets = parser.parse_args().pets
    for breed in BREEDS:
        (BREEDS_FOLDER / breed).mkdir(parents=True, exist_ok=True)
        for path in sorted((pets / breed).glob("*.jpg"))[:PHOTOS_PER_BREED]:
            photo = Image.open(path).convert("RGB")
            photo.thumbnail((384, 384))
            photo.save(BREEDS_FOLDER / breed / f"{path.stem}.webp", quality=80, method=6)


if __name__ == "__main__":
    main()
