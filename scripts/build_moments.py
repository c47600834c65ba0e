"""Compute the default model's word moments and theme features that ship. Run it again to resume."""

from diet_core.cli.console import with_progress
from diet_core.models.encoder import load_encoder
from diet_core.records.model_names import DEFAULT_MODEL
from diet_core.words.parts_of_speech import (
    SHIPPED_STATISTICS,
    encode_parts_of_speech,
    save_parts_of_speech,
)
from diet_core.words.themes import COLOURED_THINGS, THINGS

WORDS_OF_EACH_PART = 4096


def main() -> None:
    encoder = with_progress(load_encoder(DEFAULT_MODEL, "float32"))
    for prompts in (THINGS, COLOURED_THINGS):
        with_progress(prompts.write_features(encoder))
    save_parts_of_speech(
        with_progress(encode_parts_of_speech(encoder, WORDS_OF_EACH_PART)), SHIPPED_STATISTICS
    )


if __name__ == "__main__":
    main()
