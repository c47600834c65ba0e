"""The cache of features on disk."""

import hashlib
import os
import uuid
import zlib
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from diet_core.utils.errors import DietError
from diet_core.utils.paths import cache_folder

_DEFAULT_GIGABYTES = "2"
_CHECKSUM_BYTES = 4


class DiskCache:
    """Tensors by key. A damaged entry is a miss, and a full disk stores nothing.

    An entry's file holds a checksum, and then the tensor in the safetensors format.
    """

    def __init__(self, beside: Path | None = None) -> None:
        """Use the user's cache, or the folder `beside`, which is not made again once deleted."""
        self._is_shared = beside is None
        self.folder = (beside or cache_folder()) / "features"
        try:
            self.capacity = float(os.environ.get("DIET_CACHE_GB") or _DEFAULT_GIGABYTES) * 1e9
        except ValueError:
            raise DietError("DIET_CACHE_GB must be a number of gigabytes, such as 2.") from None

    def __contains__(self, key: str) -> bool:
        return os.access(self._path(key), os.R_OK)

    def get(self, key: str) -> Tensor | None:
        path = self._path(key)
        try:
            with path.open("rb") as file:
                checksum, content = file.read(_CHECKSUM_BYTES), file.read()
            if checksum != _checksum(key, content):
                return None
            tensor = load(content)["tensor"]
        except (OSError, KeyError, SafetensorError):
            return None
        with suppress(OSError):
            os.utime(path)
        return tensor

    def put(self, key: str, tensor: Tensor) -> None:
        draft = self.folder / f"{uuid.uuid4().hex}.draft"
        content = save({"tensor": tensor.contiguous()})
        try:
            self.folder.mkdir(parents=self._is_shared, exist_ok=True)
            draft.write_bytes(_checksum(key, content) + content)
            draft.replace(self._path(key))
        except OSError:
            with suppress(OSError):
                draft.unlink()

    def trim(self) -> None:
        """Delete the least recently used entries past the size cap."""
        with suppress(OSError):  # another process is trimming too
            entries = sorted(os.scandir(self.folder), key=lambda entry: -entry.stat().st_mtime_ns)
            totals = accumulate(entry.stat().st_size for entry in entries)
            for entry, total in zip(entries, totals, strict=True):
                if total > self.capacity:
                    with suppress(OSError):  # if one cannot be deleted, go on with the others
                        os.unlink(entry)

    def _path(self, key: str) -> Path:
        return self.folder / f"{hashlib.sha256(key.encode()).hexdigest()}.entry"


def _checksum(key: str, content: bytes) -> bytes:
    """It covers the key too, so that another entry's content is not taken for this one's."""
    return zlib.crc32(content, zlib.crc32(key.encode())).to_bytes(_CHECKSUM_BYTES, "big")


class FeatureCache:
    """Chooses the DiskCache for each kind of feature. A server overrides the one shared cache."""

    def __init__(self) -> None:
        self.shared = DiskCache()

    def for_image(self, path: Path) -> DiskCache:
        """Return the store for the features of the image in this file."""
        return self.shared

    def for_prompts(self) -> DiskCache:
        """Return the store for text embeddings."""
        return self.shared
