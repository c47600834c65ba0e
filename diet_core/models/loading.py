"""Load a model by name, and keep the latest one in memory."""

import os
from collections.abc import Hashable
from importlib import import_module
from pathlib import Path

from diet_core.models.backbone import Backbone
from diet_core.models.hardware import best_device
from diet_core.records.model_names import CHECKPOINT_SUFFIXES, parse_checkpoint
from diet_core.utils.concurrency import fork_safe_lock, preemptible
from diet_core.utils.errors import DietError, explain_out_of_memory, first_line

_MODEL_FILES = ("*.safetensors", "*.bin", "*config.json")
_SENTENCE_TRANSFORMERS_CLIP = "0_CLIPModel"

_loaded: dict[Hashable, Backbone] = {}
_loading = fork_safe_lock()


def canonical_name(model: str) -> str:
    """Return the name with any path made absolute, so that a run finds it from anywhere."""
    try:
        if checkpoint := parse_checkpoint(model):
            return f"{checkpoint.architecture}/{checkpoint.path.resolve()}"
        folder = Path(model).expanduser()
        if (folder / _SENTENCE_TRANSFORMERS_CLIP).is_dir():
            folder /= _SENTENCE_TRANSFORMERS_CLIP
        return str(folder.resolve()) if folder.is_dir() else model.strip()
    except (OSError, RuntimeError, ValueError) as error:  # too long, or no such user's home
        raise DietError(f"{model[:60]!r} cannot be a model's name or folder.") from error


def loaded_backbone(model: str) -> Backbone | None:
    """Return the model if it is in memory."""
    return _loaded.get(_identity(canonical_name(model)))


def load_backbone(model: str) -> Backbone:
    """Return the model, loading it unless it is in memory."""
    source = canonical_name(model)
    identity = _identity(source)
    with _loading, preemptible(None):
        if identity not in _loaded:
            backbone = _load(source)
            # Compute these now: they use the device, and a thread that reads them later may not.
            _ = backbone.cache_key, backbone.token_shape
            # Dropped only now, so that a mistyped name does not cost the model that works.
            _loaded.clear()
            _loaded[identity] = backbone
        return _loaded[identity]


def preload_libraries() -> None:
    """Import the libraries that training needs, which takes seconds."""
    for name in ("peft", "ot"):
        import_module(name)


def _identity(source: str) -> Hashable:
    """Return a key that changes when another model is saved in the same place."""
    files = [path for pattern in _MODEL_FILES for path in Path(source).glob(pattern)]
    if checkpoint := parse_checkpoint(source):
        files = [checkpoint.path]
    statuses = ((path.name, path.stat()) for path in files if os.path.isfile(path))
    return source, frozenset((name, stat.st_size, stat.st_mtime_ns) for name, stat in statuses)


def _load(source: str) -> Backbone:
    is_folder = Path(source).is_dir()
    if source.endswith(CHECKPOINT_SUFFIXES) and not (is_folder or parse_checkpoint(source)):
        raise DietError(
            f"A checkpoint needs its open_clip architecture in front, as in ViT-B-16/{source}."
        )
    if not is_folder and source.startswith((".", "/", "~")):
        raise DietError(f"There is no model folder {source}.")
    try:
        with explain_out_of_memory():
            return _backbone_class(source)(source, best_device())
    except DietError:
        raise
    except Exception as error:  # three libraries and a network, each with errors of its own
        advice = (
            "The folder needs the weights, the tokenizer and the image processor."
            if is_folder
            else "Check the name and the internet connection, or give a folder with the model."
        )
        cause = first_line(error)
        raise DietError(f"The model {source} could not be loaded. {advice} ({cause})") from error


def _backbone_class(source: str) -> type:
    # Each library takes seconds to import, so only the one in use is.
    if source.startswith(("ViT-", "hf-hub:")) or Path(source, "open_clip_config.json").is_file():
        from diet_core.models.open_clip_backbone import OpenClipBackbone

        return OpenClipBackbone
    from diet_core.models.transformers_backbone import TransformersBackbone

    return TransformersBackbone
