"""The safetensors files of a run folder, and the hashes that reveal damage to them.

An Edit is stored as a PEFT adapter where stock PEFT can load one, and otherwise as plain tensors.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load, save

from diet_core.records.edit import Edit

Arrays = dict[str, np.ndarray]

_ADAPTER = "adapter"
_CONFIG = f"{_ADAPTER}/adapter_config.json"
_FACTORS = f"{_ADAPTER}/adapter_model.safetensors"
_TEXT_ADAPTER = "text_adapter"
_TEXT_PREFIX = "text_model."
_WEIGHTS = "weights.safetensors"
_PROJECTION = "projection.safetensors"


def write_arrays(arrays: Mapping[str, np.ndarray], path: Path) -> None:
    path.write_bytes(_file_content(arrays))


def hash_tensor_files(folder: Path) -> dict[str, str]:
    """Return the SHA-256 of each file of tensors, by its path in the folder."""
    return {
        path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in sorted(folder.rglob("*.safetensors"))
    }


@dataclass(frozen=True)
class TensorReader:
    """Reads a run folder's tensor files, and checks each against its hash."""

    folder: Path
    hashes: Mapping[str, str]

    def read(self, name: str) -> Arrays:
        content = (self.folder / name).read_bytes()
        if hashlib.sha256(content).hexdigest() != self.hashes.get(name):
            raise ValueError(f"{name} does not match its hash in run.json. Copy the run again.")
        return load(content)


def write_edit(edit: Edit, model: str, folder: Path) -> None:
    """Write the edit's files into a folder that exists."""
    if edit.factors:
        _write_adapter(edit, model, folder / _ADAPTER)
    else:
        name, arrays = _tensor_file(edit)
        write_arrays(arrays, folder / name)


def write_text_adapter(edit: Edit, model: str, folder: Path) -> None:
    """Write the text tower's factors, if any, as an adapter for a text model loaded alone."""
    text_factors = {
        name.removeprefix(_TEXT_PREFIX): factors
        for name, factors in edit.factors.items()
        if name.startswith(_TEXT_PREFIX)
    }
    if text_factors:
        _write_adapter(Edit(text_factors), model, folder / _TEXT_ADAPTER)


def edit_hash(edit: Edit) -> tuple[str, str]:
    """Return the path of the edit's tensors in a run folder, and the SHA-256 of that file."""
    name, arrays = _tensor_file(edit)
    return name, hashlib.sha256(_file_content(arrays)).hexdigest()


def read_edit(tensors: TensorReader, prefix: str = "") -> Edit:
    """Read the edit whose files' paths start with `prefix`."""
    if prefix + _PROJECTION in tensors.hashes:
        return Edit(projection=tensors.read(prefix + _PROJECTION))
    if prefix + _WEIGHTS in tensors.hashes:
        return Edit(tensors=tensors.read(prefix + _WEIGHTS))
    config = json.loads((tensors.folder / prefix / _CONFIG).read_bytes())
    arrays = tensors.read(prefix + _FACTORS)
    names = [f"{module}.weight" for module in config["target_modules"]]
    keys = {name: _peft_keys(name) for name in names + (config["target_parameters"] or [])}
    if 2 * len(keys) != len(arrays):
        raise ValueError(f"{_CONFIG} does not list the adapter's layers.")
    return Edit({name: (arrays[down], arrays[up]) for name, (down, up) in keys.items()})


def _write_adapter(edit: Edit, model: str, folder: Path) -> None:
    folder.mkdir()
    config = json.dumps(_peft_config(edit, model), indent=2)
    (folder / Path(_CONFIG).name).write_text(config, encoding="utf-8")
    write_arrays(_tensor_file(edit)[1], folder / Path(_FACTORS).name)


def _file_content(arrays: Mapping[str, np.ndarray]) -> bytes:
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    return save(contiguous, metadata={"format": "pt"})


def _tensor_file(edit: Edit) -> tuple[str, Mapping[str, np.ndarray]]:
    if edit.projection:
        return _PROJECTION, edit.projection
    if edit.tensors:
        return _WEIGHTS, edit.tensors
    return _FACTORS, {
        key: factor
        for name, factors in edit.factors.items()
        for key, factor in zip(_peft_keys(name), factors, strict=True)
    }


def _peft_keys(parameter: str) -> tuple[str, str]:
    owner = f"base_model.model.{parameter.rpartition('.')[0]}"
    return f"{owner}.lora_A.weight", f"{owner}.lora_B.weight"


def _peft_config(edit: Edit, model: str) -> dict[str, object]:
    """Return adapter_config.json. The factors hold their scale already, so α = r throughout."""
    ranks = {name.removesuffix(".weight"): len(down) for name, (down, _) in edit.factors.items()}
    # What is not a Linear's weight is a packed projection, as in SigLIP's pooling head.
    packed = [name for name in ranks if name in edit.factors]
    rank = min(ranks.values())
    other_ranks = {name: other for name, other in ranks.items() if other != rank}
    return {
        "peft_type": "LORA",
        "base_model_name_or_path": model,
        "inference_mode": True,
        "r": rank,
        "lora_alpha": rank,
        "lora_dropout": 0.0,
        "rank_pattern": other_ranks,
        "alpha_pattern": other_ranks,
        "target_modules": [name for name in ranks if name not in packed],
        "target_parameters": packed or None,
    }
