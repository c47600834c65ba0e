"""Build assets/collection and assets/outside from Debian's openclipart-png package.

The two *_sources.csv list the drawings that were kept after a look at contact sheets.
"""

import argparse
import csv
import shutil
from pathlib import Path

from PIL import Image, ImageChops, ImageOps

HERE = Path(__file__).parent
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


def build(name: str, library: Path) -> None:
    with open(HERE / f"{name}_sources.csv", newline="", encoding="utf-8") as listing:
        rows = list(csv.DictReader(listing))
    images = [trimmed_and_centred(library / row["source"]) for row in rows]

    dataset = HERE.parent / "assets" / name
    shutil.rmtree(dataset, ignore_errors=True)
    for row, image in zip(rows, images, strict=True):
        folder = dataset / row["class"]
        folder.mkdir(parents=True, exist_ok=True)
        image.save(folder / f"{Path(row['source']).stem}.webp", quality=85, method=6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, default=Path("/usr/share/openclipart/png"))
    for name in ("collection", "outside"):
        build(name, parser.parse_args().library)


if __name__ == "__main__":
    main()
