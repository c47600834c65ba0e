"""Write a whole edited model, in its own library's format."""

from pathlib import Path

from torch import nn

from diet_core.atomic_files import atomic_folder, require_empty_folder
from diet_core.errors import DietError
from diet_core.io.base_model import load_base_model
from diet_core.models.backbone import Backbone
from diet_core.models.quantising import move_thresholds_into_bias
from diet_core.models.tower import linear_layers
from diet_core.records.edit import Edit
from diet_core.records.run import Run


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
    reading, _ = linear_layers(edited.tower.readout.mlp).values()
    untouched, _ = linear_layers(backbone.tower.readout.mlp).values()
    move_thresholds_into_bias(edited.tower.readout.mlp_norm, reading, untouched)
    return edited.model
