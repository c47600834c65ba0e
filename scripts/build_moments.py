"""Compute the default model's word moments that ship in assets/wordnet. Run it again to resume."""

from diet_core.cli.console import with_progress
from diet_core.config.model_names import DEFAULT_MODEL
from diet_core.models.encoder import load_encoder
from diet_core.words.vocabulary import SHIPPED_VOCABULARY, encode_vocabulary, save_vocabulary

WORDS_OF_EACH_PART = 4096


def main() -> None:
    encoder = with_progress(load_encoder(DEFAULT_MODEL))
    save_vocabulary(
        with_progress(encode_vocabulary(encoder, WORDS_OF_EACH_PART)), SHIPPED_VOCABULARY
    )


if __name__ == "__main__":
    main()
