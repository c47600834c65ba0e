"""Long, fixed lists of prompts that are the same in every run, so are encoded once per model.

They are the vocabulary's prompts, the everyday sentences, and the well-known names below. Their
features are the input of the text tower's last feed-forward layer, where an edit begins.

Shapes: P prompts, W width of the text tower.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import cycle
from pathlib import Path
from weakref import WeakKeyDictionary

from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from diet_core.data.templates import TRAINING_TEMPLATES
from diet_core.models.backbone import Backbone
from diet_core.models.encoder import Encoder
from diet_core.utils.paths import ASSETS
from diet_core.utils.progress import Work

TAXONOMY_FOLDER = ASSETS / "taxonomy"


@dataclass(frozen=True, eq=False)
class SharedPrompts:
    """A list of prompts. The default model's features ship, and another's are encoded once."""

    name: str  # of the file of shipped features
    title: str  # for progress messages
    prompts: Callable[[], Sequence[str]]
    _cache: WeakKeyDictionary[Backbone, dict[str, Tensor]] = field(
        default_factory=WeakKeyDictionary, repr=False
    )

    def features(self, encoder: Encoder) -> Work[Tensor]:  # [P, W]
        """Return the features: remembered, shipped, cached on disk, or else encoded now."""
        cached = self._cache.setdefault(encoder.backbone, {})
        if encoder.cache_key not in cached:
            if self._is_shipped(encoder):
                cached[encoder.cache_key] = load_file(self._file)["features"].float()
            else:
                cached[encoder.cache_key] = yield from self._encode(encoder)
        return cached[encoder.cache_key]

    def count_uncached(self, encoder: Encoder) -> int:
        """Return how many prompts `features` would have to encode."""
        return 0 if self._is_shipped(encoder) else encoder.count_uncached_words(self.prompts())

    def write_features(self, encoder: Encoder) -> Work[None]:
        """Overwrite the shipped features with this model's. The build scripts call this."""
        features = yield from self._encode(encoder)
        model = {"model_fingerprint": encoder.backbone.fingerprint}
        save_file({"features": features.half()}, self._file, model)

    @property
    def _file(self) -> Path:
        return TAXONOMY_FOLDER / f"{self.name}.safetensors"

    def _encode(self, encoder: Encoder) -> Work[Tensor]:
        return encoder.word_features(self.prompts(), f"Encoding {self.title}, once for this model")

    def _is_shipped(self, encoder: Encoder) -> bool:
        with safe_open(self._file, "pt") as file:
            fingerprint = file.metadata()["model_fingerprint"]
        return encoder.is_exact and fingerprint == encoder.backbone.fingerprint


def read_lines(file: str) -> list[str]:
    return (TAXONOMY_FOLDER / file).read_text("utf-8").splitlines()


@cache
def well_known_names() -> list[str]:
    """Return about 700 characters, brands, painters, landmarks and people, which WordNet lacks.

    Each line of their file is one group, as “painter: monet; manet”.
    """
    lines = read_lines("well-known.txt")
    return [name for line in lines for name in line.partition(": ")[2].split("; ")]


@cache
def _well_known_prompts() -> list[str]:
    # Half are bare, as people type them into a search box.
    templates = cycle(form for template in TRAINING_TEMPLATES[1:] for form in ("{}", template))
    return [next(templates).format(name) for name in well_known_names()]


WELL_KNOWN = SharedPrompts("well-known", "well-known names", _well_known_prompts)
