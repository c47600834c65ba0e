"""Machine unlearning for vision-language models. The public API is what `__all__` lists."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from diet_core.api import embed, export_merged, unlearn
    from diet_core.data.task import Task
    from diet_core.errors import DietError
    from diet_core.runs.record import Run
    from diet_core.runs.settings import Settings
    from diet_core.runs.storage import load_run, save_run
    from diet_core.words.api import WordSubspace, word_subspace

__version__ = "0.1.0"
__all__ = [
    "DietError",
    "Run",
    "Settings",
    "Task",
    "WordSubspace",
    "embed",
    "export_merged",
    "load_run",
    "save_run",
    "unlearn",
    "word_subspace",
]

_HOMES = {
    "DietError": "errors",
    "Run": "runs.record",
    "Settings": "runs.settings",
    "Task": "data.task",
    "embed": "api",
    "export_merged": "api",
    "load_run": "runs.storage",
    "save_run": "runs.storage",
    "unlearn": "api",
    "WordSubspace": "words.api",
    "word_subspace": "words.api",
}


def __getattr__(name: str) -> Any:
    # Resolved on first use, so that `diet --help` and the UMAP worker never import torch.
    if name not in _HOMES:
        raise AttributeError(f"module 'diet_core' has no attribute {name!r}")
    return getattr(import_module(f"diet_core.{_HOMES[name]}"), name)
