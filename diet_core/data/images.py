"""Decode a file to an upright sRGB image, and turn the pictures given to the API into files."""

import base64
import io
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np
import pillow_heif
import rawpy
from PIL import Image, ImageCms, ImageOps, ImageStat

from diet_core.data import limits
from diet_core.data.archives import ARCHIVE_SUFFIXES
from diet_core.data.files import ImageFile, StrPath, find_files
from diet_core.utils.errors import DietError

Picture = StrPath | Image.Image
Pictures = Picture | Iterable[Picture]

pillow_heif.register_heif_opener()

_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "TIFF", "BMP", "PPM", "JPEG2000", "ICO")
# Most of these are TIFF files, in which Pillow would find only a small preview.
RAW_SUFFIXES = (".dng", ".nef", ".nrw", ".cr2", ".cr3", ".arw", ".raf", ".orf", ".rw2", ".pef")
_WORKING_SIDE = 1024  # far above any model's input, far below a modern photo
_JPEG_START = b"\xff\xd8"
_JPEG_END = b"\xff\xd9"
_INVISIBLE_ON_WHITE = 230  # a brightness, of 255


def open_image(file: ImageFile) -> Image.Image:
    return decode_image(file.read(), file.name)


def decode_image(content: bytes, name: str) -> Image.Image:
    """Return the image in a file's bytes, reduced if it is huge. `name` is for error messages."""
    if name.lower().endswith(ARCHIVE_SUFFIXES):
        raise DietError(f"{name} is an archive that is not opened here. Unpack it first.")
    too_large = f"{name} has more than the limit of {limits.IMAGE_PIXELS // 10**6} megapixels."
    # Viewers show a JPEG that lacks its last bytes. Given an end marker, so does Pillow.
    is_unfinished = content.startswith(_JPEG_START) and not content.endswith(_JPEG_END)
    try:
        if name.lower().endswith(RAW_SUFFIXES):
            image = _decode_raw(content, too_large)
        else:
            image = Image.open(io.BytesIO(content + _JPEG_END * is_unfinished), formats=_FORMATS)
        if image.width * image.height > limits.IMAGE_PIXELS:
            raise DietError(too_large)
        image.draft(None, (_WORKING_SIDE, _WORKING_SIDE))
        if is_unfinished and _ends_in_filler(image):
            raise EOFError
        ImageOps.exif_transpose(image, in_place=True)
        rgb = _to_srgb(image)
    except (DietError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise DietError(too_large) from error
    except Image.UnidentifiedImageError as error:
        raise DietError(f"{name} is not a picture in a format that can be read.") from error
    except Exception as error:  # Pillow's decoders raise many kinds on a damaged file
        raise DietError(f"{name} is damaged or incomplete.") from error
    return rgb.reduce(max(1, min(rgb.size) // _WORKING_SIDE))


def as_picture_list(pictures: Pictures) -> list[Picture]:
    """Return one picture or several as a list."""
    is_several = isinstance(pictures, Iterable) and not isinstance(pictures, str)
    listed: list[Any] = list(cast(Iterable[Any], pictures)) if is_several else [pictures]
    for picture in listed:
        if not isinstance(picture, str | os.PathLike | Image.Image):
            type_name = type(picture).__name__
            raise DietError(f"A picture is a path or a PIL image, and not a {type_name}.")
    return listed


def picture_files(pictures: Iterable[Picture]) -> list[ImageFile]:
    """Return the pictures' files, in the order given."""
    files = []
    for number, picture in enumerate(pictures, 1):
        if isinstance(picture, Image.Image):
            name = f"picture {number}"
            files.append(ImageFile(name, Path(name), content=_as_png(picture, name)))
        else:
            files += find_files([picture])
    return files


def absolute_paths(pictures: Iterable[Picture]) -> tuple[str, ...]:
    """Return the absolute path of each picture that is a path. PIL images are left out."""
    paths = (picture for picture in pictures if not isinstance(picture, Image.Image))
    return tuple(str(Path(path).resolve()) for path in paths)


def thumbnail_uri(thumbnail: bytes) -> str:
    """Return a WebP thumbnail as a data URI."""
    return "data:image/webp;base64," + base64.b64encode(thumbnail).decode()


def _as_png(image: Image.Image, name: str) -> bytes:
    """Encode a PIL image as an upright sRGB PNG, without changing the image."""
    buffer = io.BytesIO()
    try:
        rgb = _to_srgb(ImageOps.exif_transpose(image))
        rgb.save(buffer, "PNG", icc_profile=None, compress_level=1)
    except (AssertionError, AttributeError, OSError, ValueError) as error:
        raise DietError(f"{name} cannot be read: it is damaged, or its file was closed.") from error
    return buffer.getvalue()


def _decode_raw(content: bytes, too_large: str) -> Image.Image:
    with rawpy.imread(io.BytesIO(content)) as raw:
        if raw.sizes.width * raw.sizes.height > limits.IMAGE_PIXELS:
            raise DietError(too_large)
        return Image.fromarray(raw.postprocess(half_size=True, use_camera_wb=True))


def _ends_in_filler(jpeg: Image.Image) -> bool:
    """Return whether the bottom 5% is the mid-grey with which a decoder fills missing data."""
    bottom = np.asarray(jpeg.crop((0, jpeg.height * 19 // 20, jpeg.width, jpeg.height)))
    return bool(np.isin(bottom, (127, 128)).all())


def _on_background(drawing: Image.Image) -> Image.Image:
    """Return an RGBA image on white, or on black if white would hide it."""
    opacity = drawing.getchannel("A")
    on_white, on_black = (
        Image.alpha_composite(Image.new("RGBA", drawing.size, colour), drawing).convert("RGB")
        for colour in ("white", "black")
    )
    if not opacity.getbbox():
        return on_white
    darkest, _ = ImageStat.Stat(on_white.convert("L"), opacity).extrema[0]
    return on_black if darkest > _INVISIBLE_ON_WHITE else on_white


def _to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode == "F" or image.mode.startswith("I"):
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        image = _on_background(image.convert("RGBA"))
    if profile and image.mode in ("RGB", "CMYK"):
        with suppress(ImageCms.PyCMSError):  # a broken profile does not spoil the pixels
            source, srgb = io.BytesIO(profile), ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, source, srgb, outputMode="RGB") or image
    return image.convert("RGB")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Scale deep or floating-point pixels to 8 bits. Pillow's own conversion clips at 255."""
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    brightest = float(values.max())
    whites = (1, 255, 65535) if image.mode == "F" else (65535,)
    white = next((level for level in whites if brightest <= level), brightest)
    return Image.fromarray((values.clip(0) * (255 / white)).round().astype(np.uint8))
