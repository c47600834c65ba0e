"""Embed image files or texts with an edited model, by its own library's forward pass."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F

from diet_core.data.files import ImageFile
from diet_core.data.images import open_image
from diet_core.errors import explain_out_of_memory
from diet_core.methods.projection import apply_projection
from diet_core.models.backbone import Backbone
from diet_core.models.encoder import tokenize
from diet_core.records.edit import Edit

_BATCH_SIZE = 8


@torch.no_grad()
def embed_files(backbone: Backbone, edit: Edit, files: Sequence[ImageFile]) -> np.ndarray:
    """Return unit float32 embeddings, a row for each file."""
    with explain_out_of_memory():
        model = backbone.merged(edit)
        rows = []
        for start in range(0, len(files), _BATCH_SIZE):
            images = map(open_image, files[start : start + _BATCH_SIZE])
            pixels = torch.stack([backbone.preprocess(image) for image in images])
            rows.append(backbone.embed_pixels(model, pixels.to(backbone.device)))
        return apply_projection(torch.cat(rows), edit).cpu().numpy()


@torch.no_grad()
def embed_texts(backbone: Backbone, edit: Edit, texts: Sequence[str]) -> np.ndarray:
    """Return unit float32 embeddings, a row for each text. A projection leaves texts alone."""
    with explain_out_of_memory():
        model = backbone.merged(edit)
        batches = tokenize(backbone, texts).to(backbone.device).split(_BATCH_SIZE)
        rows = [backbone.embed_tokens(model, token_ids) for token_ids in batches]
        return F.normalize(torch.cat(rows), dim=-1).cpu().numpy()
