"""How well the model itself finds that a drawing matches a text."""

import numpy as np
import torch
from torch import Tensor

from diet_core.drawing.canvas import SIDE
from diet_core.drawing.views import ViewEmbedder

LEAST_GAIN = 0.02  # below this, nothing of the text was drawn
FEWEST_STEPS = 20  # before that, drawings differ more by chance than by their texts
TOO_FEW_STEPS = f"These are too few steps to compare the drawings. Take {FEWEST_STEPS} or more."


def embed_pixels(pixels: np.ndarray, embedder: ViewEmbedder) -> Tensor:
    """Return a drawing's unit embedding. [side, side, 3], uint8 -> [D]"""
    return embedder.embed_whole(torch.tensor(pixels).permute(2, 0, 1) / 255)


def gains_over_blank(drawn: Tensor, texts: Tensor, embedder: ViewEmbedder) -> Tensor:
    """Return how far the drawings' cosines to the texts exceed a grey image's. -> [N, texts]"""
    return (drawn - embedder.embed_whole(torch.full((3, SIDE, SIDE), 0.5))) @ texts.T
