"""Recognise a picture that was resized, saved again or cropped to its central square."""

import io
from collections import defaultdict
from functools import lru_cache

import numpy as np
from PIL import Image, ImageOps

_SIZE = (16, 16)
# The root mean square difference, as a share of the picture's contrast. Copies of 64 pixels reach
# 0.18, and the eight and the nine of one pack of cards 0.24.
_MOST_DIFFERENCE = 0.2
_BRIGHTNESS_STEP = 2  # of 255. A copy's mean lies in the same step, or the next


class NearCopies:
    """The pictures so far, as tiny views of their thumbnails."""

    def __init__(self) -> None:
        self._by_brightness: dict[int, list[np.ndarray]] = defaultdict(list)

    def add(self, thumbnail: bytes) -> None:
        for step, view, _ in views_of(thumbnail):
            self._by_brightness[step].append(view)

    def __contains__(self, thumbnail: bytes) -> bool:
        for step, view, contrast in views_of(thumbnail):
            others = [each for near in (-1, 0, 1) for each in self._by_brightness[step + near]]
            if others and _least_difference(others, view) < _MOST_DIFFERENCE * contrast:
                return True
        return False


@lru_cache(maxsize=4096)
def views_of(thumbnail: bytes) -> list[tuple[int, np.ndarray, float]]:
    """Return the brightness, pixels [256, 3] and contrast of the picture and its central square."""
    if not thumbnail:
        return []
    image = Image.open(io.BytesIO(thumbnail)).convert("RGB")
    smooth = Image.Resampling.BILINEAR
    views = (image.resize(_SIZE, smooth), ImageOps.fit(image, _SIZE, smooth))
    pixels = (np.asarray(view, np.float32).reshape(-1, 3) for view in views)
    return [(int(each.mean() // _BRIGHTNESS_STEP), each, each.std(0).mean()) for each in pixels]


def _least_difference(others: list[np.ndarray], view: np.ndarray) -> float:
    return np.sqrt(np.square(np.array(others) - view).mean((1, 2)).min())
