"""Read image files once: their digest, their thumbnail, and whether they decode at all."""

import hashlib
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from cachetools import LRUCache, cached
from PIL import Image

from diet_core.config.paths import ASSETS
from diet_core.data import limits
from diet_core.data.files import ImageFile
from diet_core.data.images import decode_image, open_image
from diet_core.errors import DietError
from diet_core.locks import fork_safe_lock

_THUMBNAIL_SIDE = 96
_LISTED_BY_NAME = 20

_lock = fork_safe_lock()


@dataclass(frozen=True)
class LoadedImage:
    """A file that is known to decode. `digest` is the SHA-256 of its bytes."""

    file: ImageFile
    digest: str
    thumbnail: bytes

    @property
    def path(self) -> Path:
        return self.file.path

    def open(self) -> Image.Image:
        return open_image(self.file)


@dataclass
class ImageReader:
    """A reader that passes over unreadable files and copies, and remembers which those were."""

    seen: set[str] = field(default_factory=set)  # digests
    unreadable: list[str] = field(default_factory=list)
    copies: list[str] = field(default_factory=list)

    def read(self, files: Iterable[ImageFile]) -> Iterator[LoadedImage]:
        for file in files:
            try:
                image = load_image(file)
            except DietError as error:
                self.unreadable.append(f"Skipped: {error}")
                continue
            if image.digest in self.seen:
                self.copies.append(f"Skipped: {file.name} is a copy of another picture.")
            else:
                self.seen.add(image.digest)
                yield image

    @property
    def notices(self) -> list[str]:
        skipped = self.unreadable + self.copies
        if len(skipped) <= _LISTED_BY_NAME:
            return skipped
        return [*skipped[:_LISTED_BY_NAME], f"Skipped {len(skipped) - _LISTED_BY_NAME} more files."]


def load_image(file: ImageFile) -> LoadedImage:
    """Read a file, or raise a DietError that says why it is no image."""
    return _load_shipped(file) if file.path.is_relative_to(ASSETS) else _load(file)


def clear_thumbnail_cache() -> None:
    _thumbnail.cache_clear()


def _load(file: ImageFile) -> LoadedImage:
    content = file.read()
    digest = hashlib.sha256(content).hexdigest()
    return LoadedImage(file, digest, _thumbnail(digest, content, file.name))


# The package's own files never change.
_load_shipped = cache(_load)


@cached(
    LRUCache(16 * limits.MEGABYTE, getsizeof=len),
    key=lambda digest, *_: digest,
    lock=_lock,
)
def _thumbnail(digest: str, content: bytes, name: str) -> bytes:
    image = decode_image(content, name)
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    buffer = io.BytesIO()
    image.save(buffer, "WEBP", quality=70, method=2)
    return buffer.getvalue()
