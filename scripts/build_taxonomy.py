"""Build assets/taxonomy from Debian's wordnet-base package, with the default model's features.

Each parent gets WordNet's kinds of it, those that are most often photographed first.
"""

import argparse
import csv
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from timm.data import ImageNetInfo

from diet_core.cli.console import with_progress
from diet_core.models.encoder import load_encoder
from diet_core.records.model_names import DEFAULT_MODEL
from diet_core.words.senses import BARE_NAMES
from diet_core.words.taxonomy import VOCABULARY
from diet_core.words.vocabulary import KINDS_FILE, NAMES_FILE, SENSES_FILE
from scripts import build_sentences

# A parent, its roots as "lemma.sense", and how many kinds it gets. The first to claim one keeps it.
PARENTS = {
    "dog": ("dog.1", 150),
    "cat": ("domestic_cat.1", 20),
    "horse": ("horse.1", 15),
    "monkey": ("monkey.1, ape.1", 20),
    "bird": ("bird.1", 130),
    "fish": ("fish.1", 40),
    "snake": ("snake.1", 20),
    "reptile": ("reptile.1", 20),
    "frog": ("frog.1", 8),
    "butterfly": ("butterfly.1", 12),
    "insect": ("insect.1", 30),
    "spider": ("spider.1", 8),
    "animal": ("mammal.1, invertebrate.1", 130),
    "flower": ("flower.1, bulbous_plant.1, rose.1, water_lily.1", 170),
    "tree": ("tree.1", 35),
    "plant": ("shrub.1, vine.1, succulent.1, fern.1", 40),
    "mushroom": ("fungus.1", 10),
    "fruit": ("edible_fruit.1", 35),
    "vegetable": ("vegetable.1", 30),
    "dessert": ("dessert.1, cake.3, pastry.2", 35),
    "food": ("dish.2, bread.1, meat.1, cheese.1", 90),
    "drink": ("beverage.1", 25),
    "car": ("car.1", 25),
    "truck": ("truck.1", 12),
    "aircraft": ("aircraft.1", 15),
    "boat": ("vessel.2", 25),
    "vehicle": ("vehicle.1, public_transport.1", 35),
    "house": ("house.1", 12),
    "building": ("building.1, place_of_business.1", 40),
    "structure": ("bridge.1, tower.1, memorial.3, barrier.1", 20),
    "room": ("room.1", 15),
    "landscape": ("geological_formation.1, body_of_water.1", 25),
    "furniture": ("furniture.1", 30),
    "musical instrument": ("musical_instrument.1", 30),
    "weapon": ("weapon.1", 15),
    "tool": ("tool.1", 25),
    "kitchenware": ("kitchen_utensil.1, tableware.1", 20),
    "appliance": ("home_appliance.1", 15),
    "computer": ("computer.1", 6),
    "clock": ("timepiece.1", 8),
    "device": ("electronic_equipment.1, device.1", 60),
    "shoe": ("footwear.2", 12),
    "hat": ("headdress.1", 12),
    "clothing": ("clothing.1", 50),
    "jewelry": ("jewelry.1", 8),
    "toy": ("plaything.1", 10),
    "sports equipment": ("sports_equipment.1, game_equipment.1", 25),
    "container": ("container.1", 35),
    "book": ("book.1", 6),
    "sign": ("sign.2, flag.1", 8),
    "artwork": ("art.1", 10),
    "sport": ("sport.1", 25),
    "person": ("athlete.1, professional.1, performer.1, skilled_worker.1", 45),
}
NOT_FOR_A_CLASSROOM = {"nude"}

# A category is its name's first sense. A parent is its roots above, unless it is wider than they.
WIDER_ROOTS = {
    "animal": "animal.1",
    "building": "building.1",
    "food": "food.2, dish.2",
    "insect": "insect.1",
    "plant": "plant.2",
}
# Kinds that WordNet lacks, or files elsewhere.
UNLISTED_KINDS = {
    "cat": "kitten, maine coon, ragdoll, sphynx, bengal, birman, russian blue, british shorthair, "
    "egyptian mau, scottish fold, norwegian forest cat, siamese, persian",
    "dog": "shiba inu, akita, havanese, bichon frise, labradoodle, cockapoo, goldendoodle, "
    "jack russell, pit bull, australian shepherd, cane corso, shar pei",
    "horse": "foal",
    "bird": "chick",
}
THINGS = {"05", "06", "13", "20"}  # WordNet's files of animals, artefacts, foods and plants
MOST_FURTHER_KINDS = 24  # of a category, beyond the vocabulary's, as Mute has to encode them
MOST_USES = 4  # of a name's other definitions, and of the nouns that contain it


@dataclass(frozen=True)
class Synset:
    """One of WordNet's meanings."""

    lemmas: list[str]
    file: str  # the number of its broad subject
    hyponyms: list[str]  # their offsets
    definition: str


@dataclass(frozen=True)
class Category:
    """The names of a category's listed kinds, and the offsets of all meanings under it."""

    kinds: list[str]
    offsets: set[str]


def read_synsets(folder: Path) -> dict[str, Synset]:
    synsets = {}
    for fields in _entries(folder / "data.noun"):
        pointers = 5 + 2 * int(fields[3], 16)
        lemmas = [lemma.replace("_", " ").lower() for lemma in fields[4 : pointers - 1 : 2]]
        places = range(pointers, pointers + 4 * int(fields[pointers - 1]), 4)
        hyponyms = [fields[i + 1] for i in places if fields[i] == "~"]
        gloss = " ".join(fields[fields.index("|") + 1 :])
        definition = re.sub(r" ?\(.*?\)", "", gloss).partition(";")[0].strip().lower()
        synsets[fields[0]] = Synset(lemmas, fields[1], hyponyms, definition)
    return synsets


def read_senses(folder: Path) -> dict[str, str]:
    """Return the offset of each "lemma.sense"."""
    return {
        f"{fields[0]}.{sense}": offset
        for fields in _entries(folder / "index.noun")
        for sense, offset in enumerate(fields[-int(fields[2]) :], 1)
    }


def kinds_of(roots: list[str], synsets: dict[str, Synset]) -> Iterator[str]:
    """Yield the offsets below the roots, the nearest first."""
    queue = deque(offset for root in roots for offset in synsets[root].hyponyms)
    while queue:
        yield (offset := queue.popleft())
        queue += synsets[offset].hyponyms


def _entries(path: Path) -> Iterator[list[str]]:
    lines = path.read_text("ascii").splitlines()
    return (line.split() for line in lines if not line.startswith(" "))


def imagenet_offsets(subset: str) -> set[str]:
    """Return ImageNet's classes, which tell what there are many photos of."""
    return {name.removeprefix("n") for name in ImageNetInfo(subset).label_names()}


def write_names(folder: Path) -> set[str]:
    """Write the vocabulary, and return its offsets."""
    synsets = read_synsets(folder)
    senses = read_senses(folder)
    common, photographed = map(imagenet_offsets, ("imagenet-1k", "imagenet-12k"))
    written = set()
    claimed: set[str] = set()
    names = set(PARENTS) | NOT_FOR_A_CLASSROOM
    rows = []
    for parent, (roots, most) in PARENTS.items():
        below = dict.fromkeys(kinds_of([senses[root] for root in roots.split(", ")], synsets))
        kinds = [kind for kind in below if kind not in claimed]
        kinds.sort(key=lambda kind: (kind not in common, kind not in photographed))
        claimed.update(kinds)
        for offset in kinds[:most]:
            name, *synonyms = synsets[offset].lemmas
            if name not in names:
                names.add(name)
                written.add(offset)
                rows.append([name, parent, "; ".join(synonyms)])
    with NAMES_FILE.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([["name", "parent", "synonyms"], *rows])
    return written


def write_kinds(folder: Path, in_vocabulary: set[str]) -> dict[str, Category]:
    """Write each category's kinds: the vocabulary's, and others that go by a name of their own."""
    synsets = read_synsets(folder)
    senses = read_senses(folder)
    photographed = imagenet_offsets("imagenet-12k")
    # How often a word was met in WordNet's corpus, in the sense that comes first.
    uses = {
        fields[0].partition("%")[0].replace("_", " "): int(fields[2])
        for fields in _entries(folder / "cntlist.rev")
        if "%1:" in fields[0] and fields[1] == "1"
    }

    def own_name(offset: str) -> str | None:
        name = synsets[offset].lemmas[0]
        return name if senses[f"{name.replace(' ', '_')}.1"] == offset else None

    roots = {
        key.removesuffix(".1").replace("_", " "): [offset]
        for key, offset in senses.items()
        if key.endswith(".1") and synsets[offset].file in THINGS
    }
    for parent, (parent_roots, _) in PARENTS.items():
        roots[parent] = [senses[root] for root in WIDER_ROOTS.get(parent, parent_roots).split(", ")]

    names_by_kinds: dict[str, list[str]] = {}
    categories = {}
    for category, offsets in roots.items():
        below = dict.fromkeys(kinds_of(offsets, synsets))
        listed = [synsets[kind].lemmas[0] for kind in below if kind in in_vocabulary]
        further = [
            name
            for kind in below
            if kind not in in_vocabulary
            and (name := own_name(kind))
            and (kind in photographed or name in uses or name in PARENTS)
        ]
        further.sort(key=lambda name: (name not in PARENTS, -uses.get(name, 0)))
        unlisted = UNLISTED_KINDS[category].split(", ") if category in UNLISTED_KINDS else []
        kinds = dict.fromkeys([*[*unlisted, *further][:MOST_FURTHER_KINDS], *listed])
        names = [name for name in kinds if name not in {category, *NOT_FOR_A_CLASSROOM}]
        if len(names) > 1:
            names_by_kinds.setdefault("; ".join(names), []).append(category)
            categories[category] = Category(names, {*offsets, *below})
    rows = [["; ".join(names), kinds] for kinds, names in names_by_kinds.items()]
    with KINDS_FILE.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([["names", "kinds"], *rows])
    return categories


def write_senses(folder: Path, categories: dict[str, Category]) -> None:
    """Write the uses of each kind's name: its definitions, and the nouns that contain it.

    A use is listed with the categories in which it does mean a kind. It is left out if that is all
    of those that have the name.
    """
    synsets = read_synsets(folder)
    meanings = defaultdict(list)  # of each noun, the commonest first
    for key, offset in read_senses(folder).items():
        meanings[key.rpartition(".")[0].replace("_", " ")].append(offset)
    frequency = Counter(word for synset in synsets.values() for word in synset.definition.split())
    compounds = defaultdict(list)
    for noun in meanings:
        if len(words := noun.split()) == 2:
            for word, other in (words, words[::-1]):
                compounds[word].append((-frequency[other], noun))
    having = defaultdict(list)
    for category_name, category in categories.items():
        for kind in category.kinds:
            having[kind].append(category_name)

    rows = []
    for kind, names in sorted(having.items()):
        defined = [(f"{kind}, {synsets[offset].definition}", offset) for offset in meanings[kind]]
        contained = [(noun, meanings[noun][0]) for _, noun in sorted(compounds[kind])]
        for uses in (defined, contained):
            listed = [
                [kind, text, "; ".join(within)]
                for text, offset in uses
                if (within := [name for name in names if offset in categories[name].offsets])
                != names
                and not build_sentences.NOT_FOR_A_CLASSROOM.search(text)
            ]
            rows += listed[:MOST_USES]
    with SENSES_FILE.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([["name", "text", "kind of"], *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"))
    folder = parser.parse_args().wordnet
    write_senses(folder, write_kinds(folder, write_names(folder)))
    encoder = with_progress(load_encoder(DEFAULT_MODEL, "float32"))
    for prompts in (VOCABULARY, BARE_NAMES):
        with_progress(prompts.write_features(encoder))


if __name__ == "__main__":
    main()
