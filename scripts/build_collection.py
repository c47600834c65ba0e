"""Build assets/collection from Debian's openclipart-png package.

collection_sources.csv lists the drawings that were kept after a look at contact sheets.
"""

import argparse
import csv
import shutil
from pathlib import Path

from PIL import Image, ImageChops, ImageOps

HERE = Path(__file__).parent
COLLECTION = HERE.parent / "assets" / "collection"
SIDE = 224
MARGIN = 10


def trimmed_and_centred(source: Path) -> Image.Image:
    drawing = Image.open(source).convert("RGBA")
    white = Image.new("RGBA", drawing.size, "white")
    flat = Image.alpha_composite(white, drawing).convert("RGB")
    ink = flat.crop(ImageChops.invert(flat).getbbox())
    inner = SIDE - 2 * MARGIN
    centred = ImageOps.pad(ink, (inner, inner), Image.Resampling.LANCZOS, color="white")
    return ImageOps.expand(centred, MARGIN, "white")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, default=Path("/usr/share/openclipart/png"))
    library = parser.parse_args().library
    with open(HERE / "collection_sources.csv", newline="", encoding="utf-8") as listing:
        rows = list(csv.DictReader(listing))
    pictures = [trimmed_and_centred(library / row["source"]) for row in rows]

    shutil.rmtree(COLLECTION, ignore_errors=True)
    for row, picture in zip(rows, pictures, strict=True):
        folder = COLLECTION / row["class"]
        folder.mkdir(parents=True, exist_ok=True)
        picture.save(folder / f"{Path(row['source']).stem}.webp", quality=85, method=6)


if __name__ == "__main__":
    main()
