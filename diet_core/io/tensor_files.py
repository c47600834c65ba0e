"""The safetensors files of a run folder, and the hashes that guard them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load, save

Arrays = dict[str, np.ndarray]


def file_content(arrays: Mapping[str, np.ndarray]) -> bytes:
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    return save(contiguous, metadata={"format": "pt"})


def write_arrays(arrays: Mapping[str, np.ndarray], path: Path) -> None:
    path.write_bytes(file_content(arrays))


def hash_tensor_files(folder: Path) -> dict[str, str]:
    """Return the SHA-256 of each file of tensors, by its path in the folder."""
    return {
        path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in sorted(folder.rglob("*.safetensors"))
    }


@dataclass(frozen=True)
class TensorReader:
    """A reader of one run folder's tensors."""

    folder: Path
    hashes: Mapping[str, str]

    def has(self, name: str) -> bool:
        return name in self.hashes

    def read(self, name: str) -> Arrays:
        content = (self.folder / name).read_bytes()
        if hashlib.sha256(content).hexdigest() != self.hashes.get(name):
            raise ValueError(f"{name} does not match its hash in run.json. Copy the run again.")
        return load(content)
