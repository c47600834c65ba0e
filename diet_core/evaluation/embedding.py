"""Embed image files with an edited model, by its own library's forward pass."""

from collections.abc import Sequence

import numpy as np
import torch

from diet_core.data.files import ImageFile
from diet_core.data.images import open_image
from diet_core.errors import explain_out_of_memory
from diet_core.models.backbone import Backbone
from diet_core.records.edit import Edit
from diet_core.subspaces.projection import apply_projection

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
