"""Use a saved edit: check its base model, embed images and texts, or export the edited model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from diet_core.data.files import ImageFile
from diet_core.data.images import open_image
from diet_core.io.migration import current_fingerprint
from diet_core.models.backbone import Backbone
from diet_core.models.edited_tower import apply_projection
from diet_core.models.encoder import Encoder, by_length, tokenize
from diet_core.models.loading import load_backbone
from diet_core.models.quantising import move_thresholds_into_bias
from diet_core.models.tower import linear_layers
from diet_core.records.edit import Edit
from diet_core.records.run import Run
from diet_core.utils.atomic_files import atomic_folder, require_empty_folder
from diet_core.utils.concurrency import read_ahead
from diet_core.utils.errors import DietError, explain_out_of_memory

_PICTURE_BATCH, _TEXT_BATCH = 8, 32


def load_base_model(run: Run) -> Backbone:
    """Load the model that a run edited."""
    model = run.settings.model
    backbone = load_backbone(model)
    if backbone.dimensions != run.metadata.text_embeddings.shape[1]:
        raise _wrong_model_error(model)
    require_base_model(backbone, model, run.metadata.model_fingerprint, run.result.edit)
    return backbone


def require_base_model(backbone: Backbone, model: str, fingerprint: str, edit: Edit) -> None:
    """Refuse a model whose weights are not those that the edit was made for."""
    parameters = dict(backbone.model.named_parameters())
    shapes = {name: (len(up), down.shape[1]) for name, (down, up) in edit.factors.items()}
    shapes |= {name: tensor.shape for name, tensor in edit.tensors.items()}
    if any(name not in parameters or parameters[name].shape != shapes[name] for name in shapes):
        raise _wrong_model_error(model)
    if current_fingerprint(fingerprint, backbone) != backbone.fingerprint:
        raise _wrong_model_error(model)


@torch.no_grad()
def embed_files(backbone: Backbone, edit: Edit, files: Sequence[ImageFile]) -> np.ndarray:
    """Return the unit embeddings that the exported model gives, a row for each file."""

    def decode(start: int) -> Tensor:
        images = map(open_image, files[start : start + _PICTURE_BATCH])
        return torch.stack([backbone.preprocess(image) for image in images])

    with explain_out_of_memory():
        encoder = Encoder(backbone.edited(edit), "float32")
        tower = encoder.tower
        batches = read_ahead(map(decode, range(0, len(files), _PICTURE_BATCH)))
        rows = [tower.readout(encoder.encode_pixels(part, tower.readout_layer)) for part in batches]
        return apply_projection(torch.cat(rows), edit).cpu().numpy()


@torch.no_grad()
def embed_texts(backbone: Backbone, edit: Edit, texts: Sequence[str]) -> np.ndarray:
    """Return the same for texts, which a projection leaves alone."""
    with explain_out_of_memory():
        edited = backbone.edited(edit)
        encoder, order = Encoder(edited, "float32"), by_length(texts)
        batches = tokenize(backbone, texts)[order].split(_TEXT_BATCH)
        rows = [edited.embed_text_features(encoder.encode_tokens(list(ids))) for ids in batches]
        return torch.cat(rows)[order.argsort()].numpy()


def export_model(run: Run, folder: Path) -> None:
    """Write the run's base model, with the edit merged in, to a new folder."""
    if run.result.edit.projection:
        raise DietError(
            f"{run.metadata.method_title} is a projection, which the model cannot hold as weights. "
            "Use diet embed, or apply projection.safetensors by the formula in the docs."
        )
    require_empty_folder(folder)
    backbone = load_base_model(run)
    with atomic_folder(folder) as draft:
        backbone.save(_merged(backbone, run.result.edit), draft)
        # safetensors writes for the owner alone, and a service often runs as another user.
        usual_mode = draft.stat().st_mode & 0o666
        for weights in draft.glob("*.safetensors"):
            weights.chmod(usual_mode)


def _merged(backbone: Backbone, edit: Edit) -> nn.Module:
    """Return the edited model, in the form that a quantiser harms least."""
    edited = backbone.edited(edit)
    input_layer, _ = linear_layers(edited.tower.readout.mlp).values()
    untouched, _ = linear_layers(backbone.tower.readout.mlp).values()
    move_thresholds_into_bias(edited.tower.readout.mlp_norm, input_layer, untouched)
    return edited.model.cpu()  # libraries find shared weights by their address, which MPS hides


def _wrong_model_error(model: str) -> DietError:
    return DietError(
        f"The model at {model} is not the one that this run edited: its weights differ. "
        "Put the original model there, or make the run again."
    )
