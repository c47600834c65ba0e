"""A model's family, and the learning rates that are tuned for it."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from diet_core.config.hub_cache import cached_hub_file
from diet_core.config.model_names import own_checkpoint
from diet_core.config.registry import LearningRates

Family = Literal["siglip", "siglip2", "clip", "clip-32"]

_SIGLIP_2_VOCABULARY = 256_000

# At the readout, without and with the brake, from `python -m benchmarks.tuning --model`.
# A method that is not listed has the rates that it registers, which are those for SigLIP.
_CLIP_RATES = {
    "diet": (3e-3, 3e-3),
    "ga": (1e-3, 3e-3),
    "ga-weights": (5e-4, 2.5e-5),
    "ft": (1.5e-3, 1.875e-4),
    "salun": (1.875e-5, 1e-4),
    "salun-star": (2.5e-5, 1e-4),
    "scissorhands": (5e-5, 2.5e-5),
    "gs-lora": (8e-3, 4e-3),
    "gs-lora-star": (5e-4, 1e-3),
}
_TUNED_RATES: dict[Family, dict[str, tuple[float, float]]] = {
    "siglip": {},
    "siglip2": {"diet": (2.25e-3, 2.25e-3)},
    "clip": _CLIP_RATES,
    "clip-32": _CLIP_RATES | {"diet": (2e-3, 2e-3)},
}


def tuned_rates(model: str, method: str, registered: LearningRates) -> LearningRates:
    """Return a method's rates on a model. Those at depth "all" are the same for every family."""
    if tuned := _TUNED_RATES[model_family(model)].get(method):
        return replace(registered, readout=tuned[0], readout_braked=tuned[1])
    return registered


def model_family(model: str) -> Family:
    """Return the family, by the model's configuration if that is on disk, or else by its name."""
    checkpoint = own_checkpoint(model)
    name = checkpoint.architecture if checkpoint else model.strip()
    for file, read in (("open_clip_config.json", _open_clip), ("config.json", _transformers)):
        # Whatever is wrong with a name or a file, loading the model will say so.
        with suppress(KeyError, OSError, RuntimeError, TypeError, ValueError):
            return read(json.loads(_model_file(name, file).read_bytes()))
    return _by_name(name.lower())


def _model_file(model: str, file: str) -> Path:
    if (folder := Path(model).expanduser()).is_dir():
        return folder / file
    if cached := cached_hub_file(model.removeprefix("hf-hub:"), file):
        return cached
    raise FileNotFoundError(file)


def _open_clip(config: Any) -> Family:
    vision, text = config["model_cfg"]["vision_cfg"], config["model_cfg"]["text_cfg"]
    return _family("timm_model_name" in vision, vision, text)


def _transformers(config: Any) -> Family:
    is_siglip = config["model_type"] == "siglip"
    # transformers leaves out a value that is its default.
    vision = {"patch_size": 32} | config["vision_config"]
    return _family(is_siglip, vision, config["text_config"])


def _family(is_siglip: bool, vision: Any, text: Any) -> Family:
    if is_siglip:
        return "siglip2" if text.get("vocab_size") == _SIGLIP_2_VOCABULARY else "siglip"
    return "clip-32" if vision.get("patch_size") == 32 else "clip"


def _by_name(name: str) -> Family:
    if "siglip" in name:
        return "siglip2" if "siglip2" in name else "siglip"
    return "clip-32" if re.search(r"(vit-b-|patch)32", name) else "clip"
