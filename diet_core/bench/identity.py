"""Hash all that decides a cell's results, so that a resumed bench reuses only matching cells."""

import hashlib
import json
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from importlib.metadata import version
from itertools import chain

from diet_core.bench.grid import Bench, Cell
from diet_core.data.files import ImageFile
from diet_core.methods.registration import package_digest
from diet_core.models.encoder import load_encoder
from diet_core.records.method_registry import MethodSpec
from diet_core.records.settings import Depth, Precision
from diet_core.training.preparation import choose_images
from diet_core.utils.errors import DietError
from diet_core.utils.progress import Work

_LIBRARIES = ("torch", "transformers", "open_clip_torch", "peft", "POT", "pillow", "scikit-learn")


def code_digest(spec: MethodSpec) -> str:
    """Return a short hash of our source, the method's source and the libraries' versions.

    Code that cannot be identified gets a new hash each time, so that nothing is reused for it.
    """
    plugin = uuid.uuid4().hex if spec.plugin_digest == "" else spec.plugin_digest
    return _digest([package_digest(), plugin, _library_versions()])[:16]


class CellHasher:
    """Hashes cells. Each model and the outside dataset are read only once."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._encoder_keys: dict[tuple[str, Precision, Depth], str] = {}

    def hash(self, cell: Cell) -> Work[str]:
        settings = cell.settings
        split, training = choose_images(cell.task, settings)
        groups = (split.shots, split.heldout, split.retained, split.damage_check, training)
        model = (settings.model, settings.precision, settings.depth)
        if model not in self._encoder_keys:
            encoder = yield from load_encoder(*model[:2], depth=settings.depth)
            self._encoder_keys[model] = encoder.cache_key
        return _digest(
            {
                "code": code_digest(settings.method_spec),
                "model": self._encoder_keys[model],
                "settings": settings.used(),
                "classes": [cell.task.class_names, cell.task.template],
                "images": [[(label, image.digest) for label, image in group] for group in groups],
                "outside": self._outside_digest,
                "audit": self._unlisted_digest(cell) if self._bench.audited else None,
            }
        )

    def _unlisted_digest(self, cell: Cell) -> str:
        """Hash the pictures of the classes that the task does not name, which an audit uses too."""
        classes, named = cell.task.retained_images, cell.task.class_names
        return _files_digest(files for name, files in classes.items() if name not in named)

    @cached_property
    def _outside_digest(self) -> str:
        dataset = self._bench.unrelated
        files = _files_digest(dataset.classes.values())
        return _digest([list(dataset.classes), dataset.template, files])


def _files_digest(classes: Iterable[Sequence[ImageFile]]) -> str:
    digest = hashlib.sha256()
    for file in chain.from_iterable(classes):
        with suppress(DietError):
            digest.update(file.name.encode(errors="replace") + file.read())
    return digest.hexdigest()


@cache
def _library_versions() -> list[str]:
    return [version(name) for name in _LIBRARIES]


def _digest(parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
