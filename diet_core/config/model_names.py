"""The models that the product names, and what a model's name says."""

import os
from dataclasses import dataclass
from pathlib import Path

DEFAULT_MODEL = "google/siglip-base-patch16-224"
PAPER_MODEL = "ViT-B-16-quickgelu/openai"
# The speed is that of encoding a picture, beside the default model's.
LISTED_MODELS = {
    DEFAULT_MODEL: "SigLIP B/16: 0.8 GB, 1× speed",
    "google/siglip2-base-patch16-224": "SigLIP 2 B/16: 1.5 GB, 1× speed",
    PAPER_MODEL: "CLIP B/16, the paper's: 0.6 GB, 1× speed",
    "ViT-B-32-quickgelu/openai": "CLIP B/32: 0.6 GB, 4× speed",
}
CHECKPOINT_SUFFIXES = (".pt", ".pth", ".bin", ".safetensors")


@dataclass(frozen=True)
class Checkpoint:
    """A user's own file of weights for one of open_clip's architectures."""

    architecture: str
    path: Path


def own_checkpoint(model: str) -> Checkpoint | None:
    """Return the checkpoint that a name of the form ARCHITECTURE/FILE stands for."""
    architecture, _, file = model.strip().partition("/")
    if architecture.startswith("ViT-") and file.endswith(CHECKPOINT_SUFFIXES):
        return Checkpoint(architecture, Path(os.path.expanduser(file)))
    return None


def offered_models() -> tuple[str, ...]:
    """Return the models that DIET_MODELS tells the page to offer."""
    names = os.environ.get("DIET_MODELS", "").split(",")
    return tuple(name.strip() for name in names if name.strip())
