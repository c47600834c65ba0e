"""All that Mute reads."""

from dataclasses import dataclass

from diet_core.methods.base import TextInputs
from diet_core.words.taxonomy import Taxonomy


@dataclass(frozen=True)
class MuteInputs(TextInputs):
    """The task's names, and the vocabulary as the untouched model sees it."""

    taxonomy: Taxonomy
