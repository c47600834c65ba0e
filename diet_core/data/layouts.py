"""Labels from where the pictures lie: their folders, or their own names."""

import re
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from diet_core.data.class_names import name_key
from diet_core.data.files import ImageFile

Labels = dict[ImageFile, str]

_PICTURE_FOLDER = re.compile(r"images?|imgs?|jpegimages|jpg")
_SIDE_FOLDER = re.compile(r"annotations?|meta(data)?|labels?|masks?|seg(mim|mentation.*)|lists?")
_SPLIT_WORD = re.compile(
    r"(?<![a-z])(train(ing|val)?|val(id(ation)?)?|test(ing)?|dev|eval|pred|unlabell?ed"
    r"|(part|shard|batch|chunk|fold|images)[ -]?\d+|\d{3}(apple|canon|nikon|andro))(?![a-z])"
)
# As photo libraries export them: 2023, 2023-05-14, "Photos from 2023" or "Fotos von 2023".
_DATE_FOLDER = re.compile(r"((ph|f)otos? (\w+ )?)?(19|20)\d\d([ .-]\d\d){0,2}")
_NUMBERED_FILE = re.compile(r"(.*?[^\W\d_])[ _.(-]*\d+\)?")
_NO_LABEL = re.compile(
    r"img|im|image|dsc[a-z]?|pxl|p|photo|pic(ture)?|frame|scan|download|untitled|.*\d{4}.*"
)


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
    """Return the first level of folders that differ, passing over wrappers, splits and dates."""
    below = {file: file.parts[:-1] for file in pictures}
    while below := {file: folders for file, folders in below.items() if folders}:
        firsts = {folders[0] for folders in below.values()}
        dates = {name for name in firsts if _DATE_FOLDER.fullmatch(name_key(name))}
        if any(map(str.isdigit, firsts - dates)):  # then 2023 is a class's number too
            dates = set()
        names = set(map(name_key, firsts - dates))
        if len(names) > 1 and not are_splits(names):
            if all(map(_is_under_its_initial, below.values())):
                return {file: " ".join(folders[1:]) for file, folders in below.items()}
            return {file: folders[0] for file, folders in below.items() if folders[0] not in dates}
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
    return {} if are_splits(set(map(name_key, labels.values()))) else labels


def are_splits(names: Collection[str]) -> bool:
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
