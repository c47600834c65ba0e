"""Which prompts can be drawn."""

import torch

from diet_core.data import limits
from diet_core.data.class_names import SURROGATE
from diet_core.errors import DietError
from diet_core.models.backbone import Backbone
from diet_core.models.encoder import tokenize


def read_prompt(typed: str) -> str:
    """Return a prompt on one line, and refuse one that is empty or overlong."""
    prompt = " ".join(typed.split())
    if not prompt:
        raise DietError("The prompt is empty. Type what to draw, such as: a lighthouse.")
    if SURROGATE.search(prompt):
        raise DietError("The prompt has bytes that are not text. Type it again.")
    if len(prompt) > limits.NAME_CHARACTERS:
        raise DietError(
            f"The prompt has {len(prompt):,} characters. Shorten it to {limits.NAME_CHARACTERS}."
        )
    return prompt


def require_readable(prompt: str, backbone: Backbone) -> None:
    """Refuse a prompt that the tokenizer would silently cut short, or drop altogether."""
    own, longer, empty = tokenize(backbone, [prompt, f"{prompt} and", ""])
    if torch.equal(own, empty):
        raise DietError(f"This model reads nothing in “{prompt}”. Type some words.")
    if torch.equal(own, longer):
        raise DietError(f"The prompt is too long: this model reads {len(own)} tokens. Shorten it.")
