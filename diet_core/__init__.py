"""Machine unlearning for vision-language models.

The public API is what `__all__` lists, here and in `diet_core.plugins`. See docs/reference.md.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from diet_core.version import __version__ as __version__

if TYPE_CHECKING:
    from diet_core.api import (
        audit_run,
        build,
        draw,
        embed,
        export_merged,
        load_run,
        patch,
        run_bench,
        save_run,
        scan,
        unlearn,
        word_subspace,
    )

__all__ = [
    "DietError",
    "Run",
    "Settings",
    "Task",
    "WordSubspace",
    "audit_run",
    "build",
    "draw",
    "embed",
    "export_merged",
    "load_run",
    "patch",
    "register_method",
    "run_bench",
    "save_run",
    "scan",
    "unlearn",
    "word_subspace",
]


def __getattr__(name: str) -> Any:
    # Resolved on first use, so that `diet --help` and the UMAP worker never import torch.
    if name not in __all__:
        raise AttributeError(f"module 'diet_core' has no attribute {name!r}")
    return getattr(import_module("diet_core.api"), name)
