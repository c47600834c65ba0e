"""A model's family, by which methods choose their learning rates."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from diet_core.config.hub_cache import cached_hub_file
from diet_core.config.model_names import own_checkpoint

Family = Literal["siglip", "siglip2", "clip", "clip-32"]

_SIGLIP_2_VOCABULARY = 256_000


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
