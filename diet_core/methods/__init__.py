"""The list of methods. A new one is a file in this folder and an entry here.

Nothing here imports torch, so that settings and `diet --help` can read the list at once.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from diet_core.methods.protocol import ClosedForm, Method

_TRAINING = ("epochs", "learning_rate", "brake")
_DIET_LOSS = ("lambda_hyp", "lambda_ot", "lambda_rep", "equations", "epsilon", "margin")
_DIET = (*_DIET_LOSS, "clip_radius", "targets", "prototypes", "rank")
_SUBSPACE = ("contrast", "directions", "space")
OPTIONAL_SETTINGS = (*_TRAINING, *_DIET, *_SUBSPACE)


@dataclass(frozen=True)
class Entry:
    home: str  # the module and the class
    title: str
    summary: str
    # Learning rates at the readout without and with the brake, chosen by benchmarks/tuning.py.
    rates: tuple[float, float] | None = None  # None for a closed form
    deep_rate: float = 1e-5  # at depth `all`
    epochs: int = 10
    rank: int = 4
    brake: bool = False
    needs_retain_pictures: bool = False
    # Other wordings are encoded for the concepts, and for this many of the nearest kept names.
    reworded_names: int | None = None
    settings: tuple[str, ...] = ()  # the optional ones that it reads, apart from those of training

    def uses(self, setting: str) -> bool:
        own = (*self.settings, *(_TRAINING if self.rates else ()))
        return setting in own or setting not in OPTIONAL_SETTINGS

    def load(self) -> "type[Method] | type[ClosedForm]":
        module, _, name = self.home.partition(".")
        return getattr(import_module(f"{__name__}.{module}"), name)


METHODS = {
    "diet": Entry(
        "diet.Diet",
        "DIET",
        "Sends each shot toward a kept name on the boundary of the Poincaré ball.",
        rates=(6e-3, 6e-3),
        deep_rate=9e-4,
        epochs=30,
        brake=True,
        settings=_DIET,
    ),
    "guarded": Entry(
        "guarded.Guarded",
        "Guarded",
        "This project's extension: a gate for pictures like the shots lowers this name alone.",
        rates=(0.07, 0.07),
        deep_rate=0.07,
        epochs=30,
        reworded_names=0,
    ),
    "ga": Entry(
        "ascent.Ascent",
        "GA (LoRA)",
        "Gradient ascent: adapters make the concept's name as wrong as they can.",
        rates=(1e-3, 3e-3),
        deep_rate=2e-4,
        settings=("rank",),
        epochs=30,
    ),
    "ga-weights": Entry(
        "ascent.AscentOnWeights",
        "GA (weights)",
        "Gradient ascent on the weights, while retain pictures hold the other classes.",
        rates=(1e-3, 1e-4),
        needs_retain_pictures=True,
    ),
    "ft": Entry(
        "fine_tuning.FineTuning",
        "FT",
        "Fine-tunes the weights on retain pictures alone, in the hope that the concept fades.",
        rates=(3e-3, 3e-3),
        needs_retain_pictures=True,
    ),
    "salun": Entry(
        "salun.Salun",
        "SalUn",
        "Teaches the most salient half of the weights wrong names for the shots.",
        rates=(3e-4, 1e-4),
        needs_retain_pictures=True,
    ),
    "salun-star": Entry(
        "salun.SalunStar", "SalUn*", "SalUn without retain pictures.", rates=(1e-4, 1e-4)
    ),
    "scissorhands": Entry(
        "scissorhands.Scissorhands",
        "Scissorhands",
        "Resets the weights that matter most to the shots, and repairs the rest.",
        rates=(1e-4, 1e-4),
        needs_retain_pictures=True,
    ),
    "gs-lora": Entry(
        "gs_lora.GsLora",
        "GS-LoRA",
        "Bounded ascent and retain pictures, on sparse adapters of the feed-forward layers.",
        rates=(8e-3, 8e-3),
        deep_rate=2e-3,
        epochs=20,
        rank=2,
        settings=("rank",),
        needs_retain_pictures=True,
    ),
    "gs-lora-star": Entry(
        "gs_lora.GsLoraStar",
        "GS-LoRA*",
        "GS-LoRA without retain pictures.",
        rates=(1e-3, 4e-3),
        deep_rate=2e-3,
        epochs=20,
        rank=2,
        settings=("rank",),
    ),
    "null-space": Entry(
        "null_space.NullSpace",
        "Null space",
        "Projects the concept's text direction out of every embedding, with no training.",
    ),
    "subspace": Entry(
        "theme.Theme",
        "Subspace",
        "Removes the directions in which the concept's wordings differ from the kept names. "
        "It needs no shots.",
        reworded_names=8,
        settings=_SUBSPACE,
    ),
}
