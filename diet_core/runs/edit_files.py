"""An Edit on disk: a PEFT adapter where stock PEFT can load one, else plain tensors."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors.numpy import load, save

from diet_core.runs.record import Edit

ADAPTER = "adapter"
WEIGHTS = "weights.safetensors"
PROJECTION = "projection.safetensors"

_CONFIG = f"{ADAPTER}/adapter_config.json"
_FACTORS = f"{ADAPTER}/adapter_model.safetensors"


def write_arrays(arrays: Mapping[str, np.ndarray], path: Path) -> None:
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    path.write_bytes(save(contiguous, metadata={"format": "pt"}))


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    return load(path.read_bytes())


def write_edit(edit: Edit, model: str, folder: Path) -> None:
    if edit.projection:
        write_arrays(edit.projection, folder / PROJECTION)
    if edit.tensors:
        write_arrays(edit.tensors, folder / WEIGHTS)
    if edit.factors:
        (folder / ADAPTER).mkdir()
        (folder / _CONFIG).write_text(json.dumps(_config(edit, model), indent=2), encoding="utf-8")
        arrays = {
            key: factor
            for name, factors in edit.factors.items()
            for key, factor in zip(_keys(name), factors, strict=True)
        }
        write_arrays(arrays, folder / _FACTORS)


def read_edit(folder: Path) -> Edit:
    if (folder / PROJECTION).exists():
        return Edit(projection=read_arrays(folder / PROJECTION))
    if (folder / WEIGHTS).exists():
        return Edit(tensors=read_arrays(folder / WEIGHTS))
    config = json.loads((folder / _CONFIG).read_bytes())
    arrays = read_arrays(folder / _FACTORS)
    names = [f"{module}.weight" for module in config["target_modules"]]
    keys = {name: _keys(name) for name in names + (config["target_parameters"] or [])}
    return Edit({name: (arrays[down], arrays[up]) for name, (down, up) in keys.items()})


def _keys(parameter: str) -> tuple[str, str]:
    owner = f"base_model.model.{parameter.rpartition('.')[0]}"
    return f"{owner}.lora_A.weight", f"{owner}.lora_B.weight"


def _config(edit: Edit, model: str) -> dict[str, object]:
    """The factors hold their scale already, so α = r throughout."""
    ranks = {name.removesuffix(".weight"): len(down) for name, (down, _) in edit.factors.items()}
    # What is not a Linear's weight is a packed projection, as in SigLIP's pooling head.
    packed = [name for name in ranks if name in edit.factors]
    rank = min(ranks.values())
    other_ranks = {name: own for name, own in ranks.items() if own != rank}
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
