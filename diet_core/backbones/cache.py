"""Tensors by key, with the least recently used dropped past a size cap."""

import hashlib
import os
import uuid
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from diet_core.data.limits import MEGABYTE
from diet_core.data.passing import PassingMemory
from diet_core.errors import DietError
from diet_core.paths import cache_folder

_DEFAULT_GIGABYTES = "2"

# Set by a server while it works for a visitor.
texts_are_private = ContextVar("texts_are_private", default=False)
_private_texts = PassingMemory[Tensor](32 * MEGABYTE, lambda tensor: tensor.nbytes)


class TensorCache:
    """Only ever a saving: a damaged entry is a miss, and a full disk stores nothing."""

    def __init__(self, beside: Path | None = None) -> None:
        """In the folder `beside` for as long as that exists, or else in the shared cache."""
        self._is_shared = beside is None
        self.folder = (beside or cache_folder()) / "features"
        try:
            self.capacity = float(os.environ.get("DIET_CACHE_GB") or _DEFAULT_GIGABYTES) * 1e9
        except ValueError:
            raise DietError("DIET_CACHE_GB must be a number of gigabytes, such as 2.") from None

    def __contains__(self, key: str) -> bool:
        return self._path(key).exists()

    def get(self, key: str) -> Tensor | None:
        path = self._path(key)
        try:
            tensor = load(path.read_bytes())["tensor"]
        except (OSError, KeyError, SafetensorError):
            return None
        with suppress(OSError):
            os.utime(path)
        return tensor

    def put(self, key: str, tensor: Tensor) -> None:
        draft = self.folder / f"{uuid.uuid4().hex}.draft"
        with suppress(OSError):
            self.folder.mkdir(parents=self._is_shared, exist_ok=True)
            draft.write_bytes(save({"tensor": tensor.contiguous()}))
            draft.replace(self._path(key))

    def trim(self) -> None:
        entries = []
        for path in self.folder.glob("*"):
            with suppress(OSError):  # another process may be trimming too
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        kept = 0
        for _, size, path in sorted(entries, reverse=True):
            kept += size
            if kept > self.capacity:
                with suppress(OSError):
                    path.unlink()

    def _path(self, key: str) -> Path:
        return self.folder / f"{hashlib.sha256(key.encode()).hexdigest()}.safetensors"


class TextCache(TensorCache):
    """The shared cache, except that what a visitor typed is never written to it."""

    def __contains__(self, key: str) -> bool:
        return _private_texts.get(key) is not None or super().__contains__(key)

    def get(self, key: str) -> Tensor | None:
        private = _private_texts.get(key)
        return super().get(key) if private is None else private

    def put(self, key: str, tensor: Tensor) -> None:
        if texts_are_private.get():
            _private_texts.put(key, tensor.clone())  # a view would hold its whole batch
        else:
            super().put(key, tensor)
