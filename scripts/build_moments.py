"""Compute the default model's word moments that ship in assets/wordnet. Run it again to resume."""

from diet_core import Settings
from diet_core.commands import with_progress
from diet_core.runs.preparation import open_encoder
from diet_core.words.vocabulary import SHIPPED, encode_vocabulary, save_vocabulary

WORDS_OF_EACH_PART = 4096


def main() -> None:
    encoder = with_progress(open_encoder(Settings()))
    save_vocabulary(with_progress(encode_vocabulary(encoder, WORDS_OF_EACH_PART)), SHIPPED)


if __name__ == "__main__":
    main()
