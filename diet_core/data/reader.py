"""Read image files, and skip those that are damaged or are copies of another.

A copy has the same bytes, or is the same picture resized, saved again or cropped to its centre.
"""

import hashlib
import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path, PurePosixPath

import numpy as np
from cachetools import LRUCache, cached
from PIL import Image, ImageOps

from diet_core.data import limits
from diet_core.data.archives import open_zip
from diet_core.data.files import ImageFile
from diet_core.data.images import RAW_SUFFIXES, decode_image, open_image
from diet_core.records.metadata import ImageRecord
from diet_core.utils.concurrency import fork_safe_lock
from diet_core.utils.errors import DietError
from diet_core.utils.paths import ASSETS

_THUMBNAIL_SIDE = 96
_MAX_NOTICES = 20
_VIEW_SIZE = (16, 16)  # pictures are compared at this size
# Pictures are copies if their root mean square difference is below this share of their contrast.
# A copy shrunk to 64 pixels reaches 0.18, and the eight and the nine of one pack of cards 0.24.
_COPY_THRESHOLD = 0.2
_BRIGHTNESS_STEP = 2  # of 255. A copy's mean brightness lies in the same step or the next

_lock = fork_safe_lock()
_digests: LRUCache[int, str] = LRUCache(limits.FILES)  # by the hash of a file that has been read


@dataclass(frozen=True)
class LoadedImage:
    """A file that is known to decode. `digest` is the SHA-256 of its bytes."""

    file: ImageFile
    digest: str
    thumbnail: bytes = b""
    size: int = 0  # of the file

    @property
    def path(self) -> Path:
        return self.file.path

    def open(self) -> Image.Image:
        return open_image(self.file)


Loader = Callable[[ImageFile], LoadedImage]


def load_image(file: ImageFile) -> LoadedImage:
    """Read a file, or raise a DietError that says why it is no image."""
    return _load_shipped(file) if file.path.is_relative_to(ASSETS) else _load(file)


def peek_image(file: ImageFile) -> LoadedImage:
    """Return a file's digest for a time estimate. A file that was never read gets a made-up one."""
    if file.path.is_relative_to(ASSETS):
        return LoadedImage(file, _load_shipped(file).digest)
    with _lock:
        return LoadedImage(file, _digests.get(hash(file), str(hash(file))))


class ImageReader:
    """A reader that skips unreadable files and copies, and lists them in `notices`."""

    def __init__(
        self, seen: Iterable[LoadedImage | ImageRecord] = (), load: Loader = load_image
    ) -> None:
        self._load = load
        self._digests: set[str] = set()
        self._near_copies = _NearCopies()
        self._skipped: list[str] = []
        for image in seen:
            self._remember(image)

    def read(self, files: Iterable[ImageFile]) -> Iterator[LoadedImage]:
        """Read the files lazily. Of several copies, the first is kept."""
        return filter(self._is_new, self._readable(files))

    def read_all(
        self, files: Iterable[ImageFile], preferred: Set[str] = frozenset()
    ) -> list[LoadedImage]:
        """Of several copies, keep the one with a preferred digest, or else the largest file."""
        images = list(self._readable(files))
        ranked = sorted(images, key=lambda image: (image.digest not in preferred, -image.size))
        kept = set(map(id, filter(self._is_new, ranked)))
        return [image for image in images if id(image) in kept]

    @property
    def notices(self) -> list[str]:
        more = len(self._skipped) - _MAX_NOTICES
        return self._skipped[:_MAX_NOTICES] + [f"Skipped {more} more files."] * (more > 0)

    def _readable(self, files: Iterable[ImageFile]) -> Iterator[LoadedImage]:
        listed = list(files)
        # A camera's JPEG has other tones than its RAW file, and would not be seen as a copy.
        jpegs = {_stem(file) for file in listed if file.name.lower().endswith((".jpg", ".jpeg"))}
        for file in listed:
            if file.name.lower().endswith(RAW_SUFFIXES) and _stem(file) in jpegs:
                self._skip_copy(file)
                continue
            try:
                yield self._load(file)
            except DietError as error:
                self._skipped.append(f"Skipped: {error}")

    def _is_new(self, image: LoadedImage) -> bool:
        if image.digest in self._digests or image.thumbnail in self._near_copies:
            self._skip_copy(image.file)
            return False
        self._remember(image)
        return True

    def _skip_copy(self, file: ImageFile) -> None:
        self._skipped.append(f"Skipped: {file.name} is a copy of another picture.")

    def _remember(self, image: LoadedImage | ImageRecord) -> None:
        self._digests.add(image.digest)
        self._near_copies.add(image.thumbnail)


def clear_image_caches() -> None:
    """Clear all that this process remembers of the files that it has read."""
    for remembered in (_thumbnail, _views, open_zip):
        remembered.cache_clear()
    with _lock:
        _digests.clear()


class _NearCopies:
    """A set of thumbnails in which `in` also finds a near copy of a member."""

    def __init__(self) -> None:
        self._by_brightness: dict[int, list[np.ndarray]] = defaultdict(list)

    def add(self, thumbnail: bytes) -> None:
        for step, view, _ in _views(thumbnail):
            self._by_brightness[step].append(view)

    def __contains__(self, thumbnail: bytes) -> bool:
        for step, view, contrast in _views(thumbnail):
            others = [other for shift in (-1, 0, 1) for other in self._by_brightness[step + shift]]
            if others and _least_difference(others, view) < _COPY_THRESHOLD * contrast:
                return True
        return False


@lru_cache(maxsize=4096)
def _views(thumbnail: bytes) -> list[tuple[int, np.ndarray, float]]:
    """Return (brightness step, pixels [256, 3], contrast) of a picture and its central square."""
    if not thumbnail:
        return []
    image = Image.open(io.BytesIO(thumbnail)).convert("RGB")
    smooth = Image.Resampling.BILINEAR
    views = (image.resize(_VIEW_SIZE, smooth), ImageOps.fit(image, _VIEW_SIZE, smooth))
    pixels = (np.asarray(view, np.float32).reshape(-1, 3) for view in views)
    return [(int(rgb.mean() // _BRIGHTNESS_STEP), rgb, rgb.std(0).mean()) for rgb in pixels]


def _least_difference(others: list[np.ndarray], view: np.ndarray) -> float:
    return np.sqrt(np.square(np.array(others) - view).mean((1, 2)).min())


def _stem(file: ImageFile) -> str:
    return PurePosixPath(file.name).stem


def _load(file: ImageFile) -> LoadedImage:
    content = file.read()
    digest = hashlib.sha256(content).hexdigest()
    with _lock:
        _digests[hash(file)] = digest
    return LoadedImage(file, digest, _thumbnail(digest, content, file.name), len(content))


# The package's own files never change.
_load_shipped = cache(_load)


@cached(LRUCache(16 * limits.MEGABYTE, getsizeof=len), key=lambda digest, *_: digest, lock=_lock)
def _thumbnail(digest: str, content: bytes, name: str) -> bytes:
    image = decode_image(content, name)
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    buffer = io.BytesIO()
    image.save(buffer, "WEBP", quality=70, method=2)
    return buffer.getvalue()
