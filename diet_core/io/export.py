"""Write a whole edited model, in its own library's format."""

from pathlib import Path

from diet_core.atomic_files import atomic_folder, require_empty_folder
from diet_core.errors import DietError
from diet_core.models.base_model import load_base_model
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
        backbone.save(backbone.merged(run.result.edit), draft)
        # safetensors writes for the owner alone, and a service often runs as another user.
        usual_mode = draft.stat().st_mode & 0o666
        for weights in draft.glob("*.safetensors"):
            weights.chmod(usual_mode)
