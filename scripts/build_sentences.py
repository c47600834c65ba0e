"""Build the everyday sentences in assets/taxonomy, with the default model's features of them.

CAPTIONS is a text file of COCO's captions, one on each line. WordNet's examples, from Debian's
wordnet-base package, add sentences about other things than photos.
"""

import argparse
import random
import re
from collections import Counter
from pathlib import Path

from diet_core.cli.console import with_progress
from diet_core.models.encoder import load_encoder
from diet_core.records.model_names import DEFAULT_MODEL
from diet_core.words.sentences import FITTING_SENTENCES, HELD_OUT_SENTENCES
from diet_core.words.shared_prompts import TAXONOMY_FOLDER, WELL_KNOWN

# How many captions, and how many of WordNet's examples.
COUNTS = {HELD_OUT_SENTENCES: (700, 300), FITTING_SENTENCES: (1000, 300)}
NOT_FOR_A_CLASSROOM = re.compile(
    r"sex|naked|nude|rape|porn|prostit|whore|breast|negro|jew|suicid|retard|idiot|slave|homo|bitch"
)


def wordnet_examples(folder: Path) -> list[str]:
    text = "".join((folder / f"data.{part}").read_text("ascii") for part in ("noun", "verb", "adj"))
    return re.findall(r'; "([A-Za-z][a-z ,\']{25,70})"', text)


def shuffled(sentences: list[str]) -> list[str]:
    distinct = sorted({" ".join(text.lower().split()) for text in sentences})
    clean = [text for text in distinct if not NOT_FOR_A_CLASSROOM.search(text)]
    return random.Random(0).sample(clean, len(clean))


def most_varied(sentences: list[str], count: int) -> list[str]:
    """Choose those whose common words are not yet covered, as the captions repeat a few scenes."""
    words = {text: set(re.findall("[a-z]+", text)) for text in sentences}
    frequency = Counter(word for in_text in words.values() for word in in_text)
    worth = {word: float(min(times, 5)) for word, times in frequency.items()}
    chosen = []
    for _ in range(count):
        best = max(words, key=lambda text: sum(map(worth.__getitem__, words[text])) / len(text))
        chosen.append(best)
        for word in words.pop(best):
            worth[word] /= 3
    return chosen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captions", type=Path)
    parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"))
    arguments = parser.parse_args()
    captions = shuffled(arguments.captions.read_text("utf-8").splitlines())
    examples = shuffled(wordnet_examples(arguments.wordnet))

    # The held-out sentences are a plain sample, so that a share of them means something.
    held_captions, held_examples = COUNTS[HELD_OUT_SENTENCES]
    fitting_captions, fitting_examples = COUNTS[FITTING_SENTENCES]
    chosen = {
        "heldout-sentences.txt": captions[:held_captions] + examples[:held_examples],
        "fitting-sentences.txt": most_varied(captions[held_captions:], fitting_captions)
        + examples[held_examples:][:fitting_examples],
    }
    for name, sentences in chosen.items():
        (TAXONOMY_FOLDER / name).write_text("\n".join(sentences) + "\n", encoding="utf-8")
    encoder = with_progress(load_encoder(DEFAULT_MODEL, "float32"))
    for prompts in (HELD_OUT_SENTENCES, FITTING_SENTENCES, WELL_KNOWN):
        with_progress(prompts.write_features(encoder))


if __name__ == "__main__":
    main()
