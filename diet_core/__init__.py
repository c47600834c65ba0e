"""Machine unlearning for vision-language models.

The public API is what `__all__` lists, here and in `diet_core.plugins`. See docs/reference.md.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from diet_core.version import __version__ as __version__

if TYPE_CHECKING:
    from diet_core.api import audit_run as audit_run
    from diet_core.api import embed as embed
    from diet_core.api import embed_text as embed_text
    from diet_core.api import export_merged as export_merged
    from diet_core.api import load_run as load_run
    from diet_core.api import save_run as save_run
    from diet_core.api import unlearn as unlearn
    from diet_core.api import word_subspace as word_subspace
    from diet_core.bench.runner import run_bench as run_bench
    from diet_core.data.task import Task as Task
    from diet_core.drawing.experiments import draw as draw
    from diet_core.figures.notebook import figure as figure
    from diet_core.methods.registration import register_method as register_method
    from diet_core.records.run import Run as Run
    from diet_core.records.settings import Settings as Settings
    from diet_core.takedown.building import build as build
    from diet_core.takedown.patching import patch as patch
    from diet_core.takedown.scanning import scan as scan
    from diet_core.utils.errors import DietError as DietError
    from diet_core.words.subspaces import WordSubspace as WordSubspace

_MODULE_OF = {
    "DietError": "utils.errors",
    "Run": "records.run",
    "Settings": "records.settings",
    "Task": "data.task",
    "WordSubspace": "words.subspaces",
    "audit_run": "api",
    "build": "takedown.building",
    "draw": "drawing.experiments",
    "embed": "api",
    "embed_text": "api",
    "export_merged": "api",
    "figure": "figures.notebook",
    "load_run": "api",
    "patch": "takedown.patching",
    "register_method": "methods.registration",
    "run_bench": "bench.runner",
    "save_run": "api",
    "scan": "takedown.scanning",
    "unlearn": "api",
    "word_subspace": "api",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `diet --help` and the UMAP worker never import torch.
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'diet_core' has no attribute {name!r}")
    import_module("diet_core.methods")  # registers the built-in methods, which Settings needs
    return getattr(import_module(f"diet_core.{_MODULE_OF[name]}"), name)
