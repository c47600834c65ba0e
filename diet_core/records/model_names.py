"""What is known of a model without loading it: its name, its downloaded files and its family.

`diet --help` imports this, so huggingface_hub, which takes 0.1 s, is imported only on first use.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

DEFAULT_MODEL = "google/siglip-base-patch16-224"
PAPER_MODEL = "ViT-B-16-quickgelu/openai"
# The speed is that of encoding a picture, relative to the default model.
LISTED_MODELS = {
    DEFAULT_MODEL: "SigLIP B/16: 0.8 GB, 1× speed",
    "google/siglip2-base-patch16-224": "SigLIP 2 B/16: 1.5 GB, 1× speed",
    PAPER_MODEL: "CLIP B/16, the paper's: 0.6 GB, 1× speed",
    "ViT-B-32-quickgelu/openai": "CLIP B/32: 0.6 GB, 4× speed",
}
CHECKPOINT_SUFFIXES = (".pt", ".pth", ".bin", ".safetensors")
_SIGLIP_2_VOCABULARY = 256_000

ModelFamily = Literal["siglip", "siglip2", "clip", "clip-32"]  # it sets the default learning rate


@dataclass(frozen=True)
class Checkpoint:
    """A user's own file of weights for one of open_clip's architectures."""

    architecture: str
    path: Path


def parse_checkpoint(model: str) -> Checkpoint | None:
    """Return the checkpoint that a name of the form ARCHITECTURE/FILE stands for."""
    architecture, _, file = model.strip().partition("/")
    if architecture.startswith("ViT-") and file.endswith(CHECKPOINT_SUFFIXES):
        return Checkpoint(architecture, Path(os.path.expanduser(file)))
    return None


def offered_models() -> tuple[str, ...]:
    """Return the models that DIET_MODELS tells the page to offer."""
    names = os.environ.get("DIET_MODELS", "").split(",")
    return tuple(name.strip() for name in names if name.strip())


def cached_hub_file(repository: str, file: str) -> Path | None:
    """Return where a file of a model from the Hub lies, if it has been downloaded."""
    from huggingface_hub import errors, try_to_load_from_cache

    try:
        path = try_to_load_from_cache(repository, file)
    except errors.HFValidationError:  # the name is a local folder's, not a Hub id
        return None
    return Path(path) if isinstance(path, str) else None


@contextmanager
def hub_offline() -> Iterator[None]:
    """Use only files that are already downloaded, for a library that has no such option."""
    from huggingface_hub import constants

    before, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
    try:
        yield
    finally:
        constants.HF_HUB_OFFLINE = before


def hub_revision(repository: str, file: str) -> str | None:
    """Return the commit from which a model's file was downloaded."""
    path = cached_hub_file(repository, file)
    return path.parent.name if path else None


def model_family(model: str) -> ModelFamily:
    """Return the family, by the model's configuration if that is on disk, or else by its name."""
    checkpoint = parse_checkpoint(model)
    name = checkpoint.architecture if checkpoint else model.strip()
    for file in ("open_clip_config.json", "config.json"):
        # Whatever is wrong with a name or a file, loading the model will say so.
        with suppress(KeyError, OSError, RuntimeError, TypeError, ValueError):
            folder, hub_id = Path(name).expanduser(), name.removeprefix("hf-hub:")
            path = folder / file if folder.is_dir() else cached_hub_file(hub_id, file)
            if path:
                return _family_by_config(json.loads(path.read_bytes()))
    return _family_by_name(name.lower())


def _family_by_config(config: Any) -> ModelFamily:
    if "model_cfg" in config:  # open_clip's
        vision, text = config["model_cfg"]["vision_cfg"], config["model_cfg"]["text_cfg"]
        is_siglip = "timm_model_name" in vision
    else:  # transformers', which leaves out a value that is its default
        vision, text = {"patch_size": 32} | config["vision_config"], config["text_config"]
        is_siglip = config["model_type"] == "siglip"
    if is_siglip:
        return "siglip2" if text.get("vocab_size") == _SIGLIP_2_VOCABULARY else "siglip"
    return "clip-32" if vision.get("patch_size") == 32 else "clip"


def _family_by_name(name: str) -> ModelFamily:
    if "siglip" in name:
        return "siglip2" if "siglip2" in name else "siglip"
    return "clip-32" if re.search(r"(vit-b-|patch)32", name) else "clip"
