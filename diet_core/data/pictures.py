"""Pictures as the API takes them: paths, and images that are already open."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

from PIL import Image

from diet_core.data.files import ImageFile, StrPath, find_files
from diet_core.data.images import as_png
from diet_core.errors import DietError

Picture = StrPath | Image.Image
Pictures = Picture | Iterable[Picture]


def as_picture_list(pictures: Pictures) -> list[Picture]:
    """Return one picture or several as a list."""
    is_several = isinstance(pictures, Iterable) and not isinstance(pictures, str)
    listed: list[Any] = list(cast(Iterable[Any], pictures)) if is_several else [pictures]
    for each in listed:
        if not isinstance(each, str | os.PathLike | Image.Image):
            raise DietError(f"A picture is a path or a PIL image, and not a {type(each).__name__}.")
    return listed


def picture_files(pictures: Iterable[Picture]) -> list[ImageFile]:
    """Return the pictures' files, in the order given."""
    files = []
    for number, picture in enumerate(pictures, 1):
        if isinstance(picture, Image.Image):
            name = f"picture {number}"
            files.append(ImageFile(name, Path(name), content=as_png(picture, name)))
        else:
            files += find_files([picture])
    return files


def absolute_paths(pictures: Iterable[Picture]) -> tuple[str, ...]:
    """Return where those pictures lie that are paths."""
    paths = (each for each in pictures if not isinstance(each, Image.Image))
    return tuple(str(Path(path).resolve()) for path in paths)
