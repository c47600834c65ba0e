"""Make sure that a saved edit goes onto the model that it was made for."""

import warnings

from diet_core.errors import DietError, DietWarning
from diet_core.models.backbone import FINGERPRINT_PREFIX, Backbone
from diet_core.models.loading import load_backbone
from diet_core.records.edit import Edit
from diet_core.records.run import Run


def load_base_model(run: Run) -> Backbone:
    """Load the model that a run edited."""
    model = run.settings.model
    backbone = load_backbone(model)
    if backbone.dimensions != run.metadata.text_embeddings.shape[1]:
        raise _other_model(model)
    require_base_model(backbone, model, run.metadata.model_fingerprint, run.result.edit)
    return backbone


def require_base_model(backbone: Backbone, model: str, fingerprint: str, edit: Edit) -> None:
    """Refuse a model with other weights. A fingerprint of version 1 can only give a warning."""
    parameters = dict(backbone.model.named_parameters())
    shapes = {name: (len(up), down.shape[1]) for name, (down, up) in edit.factors.items()}
    shapes |= {name: tensor.shape for name, tensor in edit.tensors.items()}
    if any(name not in parameters or parameters[name].shape != shapes[name] for name in shapes):
        raise _other_model(model)
    if backbone.has_fingerprint(fingerprint):
        return
    if fingerprint.startswith(FINGERPRINT_PREFIX):
        raise _other_model(model)
    warnings.warn(
        f"The model at {model} may not be the one that this run edited: its fingerprint differs. "
        "For a run of format version 1, newer libraries alone can cause that.",
        DietWarning,
        stacklevel=2,
    )


def _other_model(model: str) -> DietError:
    return DietError(
        f"The model at {model} is not the one that this run edited: its weights differ. "
        "Put the original model there, or make the run again."
    )
