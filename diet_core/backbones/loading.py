"""Load a model by name, and keep the latest one in memory."""

import threading
from pathlib import Path

from diet_core.backbones.backbone import Backbone
from diet_core.backbones.hardware import best_device
from diet_core.errors import DietError, explaining_exhausted_memory, first_line

_loaded: dict[str, Backbone] = {}
_loading = threading.Lock()


def canonical_name(model: str) -> str:
    """A folder's absolute path, so that a saved run finds its model from anywhere."""
    folder = Path(model).expanduser()
    return str(folder.resolve()) if folder.is_dir() else model.strip()


def loaded_backbone(model: str) -> Backbone | None:
    return _loaded.get(canonical_name(model))


def load_backbone(model: str) -> Backbone:
    source = canonical_name(model)
    with _loading:
        if source not in _loaded:
            backbone = _load(source)
            # Dropped only now, so that a mistyped name does not cost the model that works.
            _loaded.clear()
            _loaded[source] = backbone
        return _loaded[source]


def _load(source: str) -> Backbone:
    is_folder = Path(source).is_dir()
    if not is_folder and source.startswith((".", "/", "~")):
        raise DietError(f"There is no model folder {source}.")
    try:
        with explaining_exhausted_memory():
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
        from diet_core.backbones.from_open_clip import OpenClipBackbone

        return OpenClipBackbone
    from diet_core.backbones.from_transformers import TransformersBackbone

    return TransformersBackbone
