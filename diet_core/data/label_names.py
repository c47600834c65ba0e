"""From a data set's labels, such as 001.Pug, n02110958 or 17, to class names."""

import re
from collections.abc import Collection, Sequence

from diet_core.data.class_names import ID, as_class_name, name_key
from diet_core.data.class_names_file import read_entries
from diet_core.data.files import ImageFile
from diet_core.errors import DietError

_SYNSET = re.compile(r"n\d{8}")
_PREFIXED = re.compile(r"(n\d{8}|\d+)([ _.)-]+)(?!\d)(.+)")
_CAMEL_CASE = re.compile(r"[A-Za-z][a-z]{2,}([A-Z][a-z]+)+")  # but not iPhone or McLaren
_FEWEST_BARE_NUMBERS = 3  # "1 cent" and "2 euros" are names


def are_ids(labels: Collection[str]) -> bool:
    """Return whether the labels are numbers or the like, which say nothing to a model."""
    return all(ID.fullmatch(name_key(label)) for label in labels)


def names_from_labels(labels: Sequence[str]) -> dict[str, str]:
    """Return each label's name, as far as the labels alone tell it."""
    if all(map(_SYNSET.fullmatch, labels)):
        return _wordnet_names(labels)
    names = list(map(as_class_name, _without_numbering(labels)))
    if not any(" " in name for name in names):
        names = [
            re.sub("(?<=[a-z])(?=[A-Z])", " ", name) if _CAMEL_CASE.fullmatch(name) else name
            for name in names
        ]
    return dict(zip(labels, names, strict=True))


def names_from_file(labels: Sequence[str], file: ImageFile) -> dict[str, str]:
    """Return each label's name from a file that pairs them, or that lists the names in order."""
    entries = read_entries(file.read(), file.name, labels)
    paired = {_id_key(label): name for label, name in reversed(entries)}
    missing = [label for label in labels if _id_key(label) not in paired]
    if not missing:
        names = [paired[_id_key(label)] for label in labels]
    elif len(missing) < len(labels) and are_ids(labels):
        raise DietError(f"{file.name} has no name for the class {missing[0]}.")
    else:
        names = _listed_names(labels, [name for _, name in entries], file.name)
    return dict(zip(labels, map(as_class_name, _without_numbering(names)), strict=True))


def _listed_names(labels: Sequence[str], listed: Sequence[str], file_name: str) -> list[str]:
    spellings = {name_key(name): name for name in listed}
    own = {
        label: spellings.get(name_key(name)) for label, name in names_from_labels(labels).items()
    }
    if all(own.values()):
        return list(filter(None, own.values()))
    by_place = dict(zip(sorted(labels, key=_natural_order), listed, strict=False))
    if len(listed) == len(labels) and all(own[each] in (None, by_place[each]) for each in labels):
        return [by_place[label] for label in labels]
    numbers = [int(label) for label in labels if label.isdecimal()]
    if len(numbers) == len(labels) and min(numbers) == 0 and max(numbers) < len(listed):
        return [listed[number] for number in numbers]
    raise DietError(
        f"{file_name} lists {len(listed)} names for {len(labels)} classes. Give one for each, in "
        f"the labels' order, or write each after its label, as in “{labels[0]}, pug”."
    )


def _id_key(label: str) -> str:
    return (label.lstrip("0") or "0") if label.isdecimal() else name_key(label)


def _natural_order(label: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(12), label.casefold())


def _without_numbering(labels: Sequence[str]) -> Sequence[str]:
    """Return the labels without the numbers or ids that all start with, unless those are names."""
    prefixed = [match for label in labels if (match := _PREFIXED.fullmatch(label))]
    rests = [match[3] for match in prefixed]
    numbers = {match[1] for match in prefixed}
    if len(numbers) < len(labels):
        return labels
    if any(number.startswith("n") for number in numbers):
        return rests
    is_marked = any(each[1].startswith("0") or each[2].strip() for each in prefixed)
    counts_up = len(labels) >= _FEWEST_BARE_NUMBERS and max(map(int, numbers)) == len(labels)
    are_distinct = len({name_key(rest).rstrip("s") for rest in rests}) == len(labels)
    return rests if are_distinct and (is_marked or counts_up) else labels


def _wordnet_names(synsets: Sequence[str]) -> dict[str, str]:
    from timm.data import ImageNetInfo  # slow to import, and seldom needed

    info = ImageNetInfo("imagenet-21k-goog")
    lemmas = dict(zip(info.label_names(), info.label_descriptions(), strict=True))
    return {synset: lemmas.get(synset, synset).split(",")[0] for synset in synsets}
