"""Find each picture's label in a data set: from its folder, a table or its own name."""

import re
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from diet_core.data.archives import is_archive_name
from diet_core.data.class_names import name_key
from diet_core.data.files import ImageFile

Labels = dict[ImageFile, str]

# Pictures are known by their content, so only what is surely something else is listed.
_OTHER_SUFFIXES = re.compile(r"\.(txt|csv|tsv|jsonl?|ya?ml|xlsx?|xml|md|mat|pdf|html|py|names)")
_PICTURE_FOLDER = re.compile(r"images?|imgs?|jpegimages|jpg")
_SIDE_FOLDER = re.compile(r"annotations?|meta(data)?|labels?|masks?|seg(mim|mentation.*)|lists?")
_SPLIT_WORD = re.compile(
    r"(?<![a-z])(train(ing|val)?|val(id(ation)?)?|test(ing)?|dev|eval|pred|unlabell?ed|part ?\d+)"
    r"(?![a-z])"
)
_NUMBERED_FILE = re.compile(r"(.*?[^\W\d_])[ _.(-]*\d+\)?")
_NO_LABEL = re.compile(
    r"img|im|image|dsc[a-z]?|pxl|p|photo|pic(ture)?|frame|scan|download|untitled|.*\d{4}.*"
)


def is_picture(file: ImageFile) -> bool:
    suffix = PurePosixPath(file.name).suffix.lower()
    return not (_OTHER_SUFFIXES.fullmatch(suffix) or is_archive_name(file.name))


def without_annotations(pictures: Sequence[ImageFile]) -> list[ImageFile]:
    """Leave out folders such as masks/ that stand beside an images/."""
    folders = {file.parts[:end] for file in pictures for end in range(1, len(file.parts))}
    parents = {each[:-1] for each in folders if _PICTURE_FOLDER.fullmatch(each[-1].lower())}
    annotations = tuple(
        "/".join(each) + "/"
        for each in folders
        if each[:-1] in parents and _SIDE_FOLDER.fullmatch(each[-1].lower())
    )
    return [file for file in pictures if not file.name.startswith(annotations)]


def labels_from_folders(pictures: Sequence[ImageFile]) -> Labels:
    """Return the first level of folders that differ, passing over wrappers and splits."""
    below = {file: file.parts[:-1] for file in pictures}
    while below := {file: folders for file, folders in below.items() if folders}:
        names = {name_key(name) for name in {folders[0] for folders in below.values()}}
        if len(names) > 1 and not _are_splits(names):
            if all(map(_is_under_its_initial, below.values())):
                return {file: " ".join(folders[1:]) for file, folders in below.items()}
            return {file: folders[0] for file, folders in below.items()}
        below = {file: _inside(folders, len(names) > 1) for file, folders in below.items()}
    return {}


def labels_from_file_names(pictures: Sequence[ImageFile]) -> Labels:
    """Return "pug" for pug_1.jpg, if all names have that form, and none is a camera's."""
    labels = {}
    for file in pictures:
        numbered = _NUMBERED_FILE.fullmatch(PurePosixPath(file.name).stem)
        if not numbered or _NO_LABEL.fullmatch(name_key(numbered[1])):
            return {}
        labels[file] = numbered[1]
    return {} if _are_splits(set(map(name_key, labels.values()))) else labels


def _are_splits(names: Collection[str]) -> bool:
    """Return whether the names differ in a word such as "train" alone, as two trains do not."""
    rests = {_SPLIT_WORD.sub("", name).strip(" -0123456789") for name in names}
    words = {found[0] for name in names if (found := _SPLIT_WORD.search(name))}
    return len(rests) == 1 and len(words) > 1 and all(map(_SPLIT_WORD.search, names))


def _inside(folders: tuple[str, ...], is_split: bool) -> tuple[str, ...]:
    """Return the folders below the first, and below a split's own wrapper, as in test/test/."""
    first, *rest = folders
    if not (is_split and rest):
        return tuple(rest)
    holds_trains = folders == ("train", "train")
    is_wrapper = (rest[0] == first and not holds_trains) or _PICTURE_FOLDER.fullmatch(rest[0])
    return tuple(rest[1:] if is_wrapper else rest)


def _is_under_its_initial(folders: Sequence[str]) -> bool:
    """Return whether these are like b/bakery/shop, as in Places and SUN."""
    return len(folders) > 1 and len(folders[0]) == 1 and folders[1].startswith(folders[0])
