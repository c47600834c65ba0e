"""Build the word lists in assets/wordnet from Debian's wordnet-base package."""

import argparse
from collections import Counter
from itertools import takewhile
from pathlib import Path

from diet_core.words.word_lists import PARTS_OF_SPEECH, WORDNET_FOLDER

SUFFIXES = dict(zip(PARTS_OF_SPEECH, ("noun", "adj", "verb", "adv"), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"))
    source = parser.parse_args().wordnet
    indexes = {
        part: (source / f"index.{suffix}").read_text("ascii").splitlines()
        for part, suffix in SUFFIXES.items()
    }
    lemmas = {
        part: [line.split()[0].replace("_", " ") for line in lines if not line.startswith(" ")]
        for part, lines in indexes.items()
    }
    parts_of = Counter(lemma for listed in lemmas.values() for lemma in listed)
    for part, listed in lemmas.items():
        unambiguous = "".join(f"{lemma}\n" for lemma in listed if parts_of[lemma] == 1)
        (WORDNET_FOLDER / f"{part}.txt").write_text(unambiguous, "utf-8")
    # Each index opens with the licence, in indented and numbered lines.
    notice = takewhile(lambda line: line.startswith(" "), indexes["noun"])
    lines = (line.strip().partition(" ")[2] for line in notice)
    (WORDNET_FOLDER / "LICENSE").write_text("".join(f"{line}\n" for line in lines), "utf-8")


if __name__ == "__main__":
    main()
