"""The models that the product names."""

import os

DEFAULT_MODEL = "google/siglip-base-patch16-224"
PAPER_MODEL = "ViT-B-16-quickgelu/openai"
LISTED_MODELS = (DEFAULT_MODEL, PAPER_MODEL, "openai/clip-vit-base-patch16")


def offered_models() -> tuple[str, ...]:
    """Return the models that DIET_MODELS tells the page to offer."""
    names = os.environ.get("DIET_MODELS", "").split(",")
    return tuple(name.strip() for name in names if name.strip())
