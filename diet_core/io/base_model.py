"""Make sure that a saved edit goes onto the model that it was made for."""

from diet_core.errors import DietError
from diet_core.io.migration import current_fingerprint
from diet_core.models.backbone import Backbone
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
    """Refuse a model with other weights."""
    parameters = dict(backbone.model.named_parameters())
    shapes = {name: (len(up), down.shape[1]) for name, (down, up) in edit.factors.items()}
    shapes |= {name: tensor.shape for name, tensor in edit.tensors.items()}
    if any(name not in parameters or parameters[name].shape != shapes[name] for name in shapes):
        raise _other_model(model)
    if current_fingerprint(fingerprint, backbone) != backbone.fingerprint:
        raise _other_model(model)


def _other_model(model: str) -> DietError:
    return DietError(
        f"The model at {model} is not the one that this run edited: its weights differ. "
        "Put the original model there, or make the run again."
    )
