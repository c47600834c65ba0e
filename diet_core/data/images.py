"""Decode a file to an upright sRGB image, and turn the pictures given to the API into files."""

import base64
import io
import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from typing import Any, cast

import numpy as np
import pillow_heif
import rawpy
from PIL import ExifTags, Image, ImageCms, ImageOps, ImageStat

from diet_core.data import limits
from diet_core.data.archives import ARCHIVE_SUFFIXES
from diet_core.data.files import ImageFile, StrPath, find_files
from diet_core.utils.concurrency import fork_safe_lock
from diet_core.utils.errors import DietError

Picture = StrPath | Image.Image
Pictures = Picture | Iterable[Picture]

pillow_heif.register_heif_opener()

_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "TIFF", "BMP", "PPM", "JPEG2000", "ICO")
# Most of these are TIFF files, in which Pillow would find only a small preview.
RAW_SUFFIXES = (".dng", ".nef", ".nrw", ".cr2", ".cr3", ".arw", ".raf", ".orf", ".rw2", ".pef")
_WORKING_SIDE = 1024  # far above any model's input, far below a modern photo
_MOST_KEPT_PIXELS = 32_000_000  # a very long picture is reduced though its short side is small
_JPEG_START = b"\xff\xd8"
_JPEG_END = b"\xff\xd9"
_INVISIBLE_ON_WHITE = 230  # a brightness, of 255
_STRIP_PIXELS = 2_000_000  # a picture is converted in strips, so that it is in memory only once
_DECODER_BYTES = 900 * limits.MEGABYTE  # for the file and its decoder. The strips bring it to 1 GB
_LARGE_BYTES = 100 * limits.MEGABYTE  # pictures that need more are decoded one at a time
_UPRIGHT = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)

_decoding_large = fork_safe_lock()


def open_image(file: ImageFile) -> Image.Image:
    return decode_image(file.read(), file.name)


def decode_image(content: bytes, name: str) -> Image.Image:
    """Return the image in a file's bytes, reduced if it is huge. `name` is for error messages."""
    if name.lower().endswith(ARCHIVE_SUFFIXES):
        raise DietError(f"{name} is an archive that is not opened here. Unpack it first.")
    # Viewers show a JPEG that lacks its last bytes. Given an end marker, so does Pillow.
    is_unfinished = content.startswith(_JPEG_START) and not content.endswith(_JPEG_END)
    try:
        if name.lower().endswith(RAW_SUFFIXES):
            with _decoding_large:
                return _upright_and_reduced(_decode_raw(content, name))
        image = Image.open(io.BytesIO(content + _JPEG_END * is_unfinished), formats=_FORMATS)
        _require_decodable(name, image.size)
        full_size = image.size
        image.draft(None, (_WORKING_SIDE, _WORKING_SIDE))
        size = full_size if image.format in ("JPEG", "MPO") else image.size
        pixel_bytes = _decoder_bytes(image, full_size)
        _require_decodable(name, size, pixel_bytes, len(content))
        is_large = pixel_bytes * size[0] * size[1] > _LARGE_BYTES
        with _decoding_large if is_large else nullcontext(), closing(image):
            if is_unfinished and _ends_in_filler(image):
                raise EOFError
            return _upright_and_reduced(image)
    except (DietError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise DietError(_too_many_pixels(name, limits.IMAGE_PIXELS) + ".") from error
    except Image.UnidentifiedImageError as error:
        raise DietError(f"{name} is not a picture in a format that can be read.") from error
    except Exception as error:  # Pillow's decoders raise many kinds on a damaged file
        raise DietError(f"{name} is damaged or incomplete.") from error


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
        upright = ImageOps.exif_transpose(image)
        rgb = _srgb_converter(upright)(upright)
        rgb.save(buffer, "PNG", icc_profile=None, compress_level=1)
    except (AssertionError, AttributeError, OSError, ValueError) as error:
        raise DietError(f"{name} cannot be read: it is damaged, or its file was closed.") from error
    return buffer.getvalue()


def _too_many_pixels(name: str, most: float) -> str:
    return f"{name} has more than the limit of {int(most // 10**6)} megapixels"


def _require_decodable(
    name: str, size: tuple[int, int], pixel_bytes: float = 1, file_bytes: int = 0
) -> None:
    """Refuse a picture above the limits, or one whose decoder would need too much memory."""
    pixels, most = size[0] * size[1], (_DECODER_BYTES - file_bytes) / pixel_bytes
    if pixels > limits.IMAGE_PIXELS:
        raise DietError(_too_many_pixels(name, limits.IMAGE_PIXELS) + ".")
    if max(size) > limits.IMAGE_SIDE:
        raise DietError(f"{name} is longer than the limit of {limits.IMAGE_SIDE:,} pixels.")
    if pixels > most:
        advice = "Make it smaller, or save it as a PNG."
        raise DietError(f"{_too_many_pixels(name, most)} for a file of its kind. {advice}")


def _decoder_bytes(image: Any, full_size: tuple[int, int]) -> float:
    """Return the most memory that the image's decoder takes for a pixel, as measured."""
    bands = len(image.getbands())
    stored = 1 if image.mode in ("1", "L", "P") else 4
    match image.format:
        case "JPEG" | "MPO":
            # A progressive file keeps two bytes for each sample, however small it is decoded.
            samples = [across * down for _, across, down, _ in image.layer]
            kept = 2 * sum(samples) / max(samples) if image.info.get("progressive") else 0
            return kept + stored * image.width * image.height / (full_size[0] * full_size[1])
        case "TIFF":
            tags, tag = image.tag_v2, ExifTags.Base
            rows = tags.get(tag.TileLength) or tags.get(tag.RowsPerStrip) or max(full_size)
            unpacked = max(stored, bands * max(tags.get(tag.BitsPerSample, [8])) / 8)
            strip = unpacked * min(1, rows / min(full_size)) if image.use_load_libtiff else 0
            is_turned = image.getexif().get(tag.Orientation) in _UPRIGHT  # Pillow makes a copy
            return stored + max(strip, stored * is_turned)
        case "HEIF":
            chroma_saving = {420: 1.5, 422: 1}.get(image.info.get("chroma"), 0)
            return 4.5 + (2 * bands - chroma_saving) * (1 + (image.info.get("bit_depth", 8) > 8))
        case "JPEG2000":
            return stored + 6 * bands
        case "PPM" if image.tile[0].codec_name != "raw":
            return 3 * stored
    return {"WEBP": 17, "AVIF": 18}.get(image.format, stored)


def _decode_raw(content: bytes, name: str) -> Image.Image:
    with rawpy.imread(io.BytesIO(content)) as raw:
        size = raw.sizes.width, raw.sizes.height
        _require_decodable(name, size, 8, len(content))
        if raw.raw_type == rawpy.RawType.Stack:  # all colours at each pixel, so it is not halved
            _require_decodable(name, size, 20, len(content))
        pixels = raw.postprocess(half_size=True, use_camera_wb=True)
    return Image.fromarray(pixels)


def _ends_in_filler(jpeg: Image.Image) -> bool:
    """Return whether the bottom 5% is the mid-grey with which a decoder fills missing data."""
    bottom = np.asarray(jpeg.crop((0, jpeg.height * 19 // 20, jpeg.width, jpeg.height)))
    return bool(bottom.min() >= 127 and bottom.max() <= 128)


def _upright_and_reduced(image: Image.Image) -> Image.Image:
    """Return the picture in sRGB, with a short side below twice _WORKING_SIDE."""
    image.load()
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    width, height = image.size[::-1] if orientation in _SIDEWAYS else image.size
    least_factor = math.ceil(math.sqrt(width * height / _MOST_KEPT_PIXELS))
    factor = max(least_factor, min(image.size) // _WORKING_SIDE)
    convert = _srgb_converter(image)
    whole = Image.new("RGB", (math.ceil(width / factor), math.ceil(height / factor)))
    for (left, top), strip in _strips(image, orientation, factor):
        whole.paste(convert(strip).reduce(factor), (left // factor, top // factor))
    return whole


def _strips(
    image: Image.Image, orientation: int = 1, factor: int = 1
) -> Iterator[tuple[tuple[int, int], Image.Image]]:
    """Yield the upright picture in strips, each after its corner, which `factor` divides."""
    is_sideways = orientation in _SIDEWAYS
    width, height = image.size[::-1] if is_sideways else image.size
    step = factor * math.ceil(_STRIP_PIXELS / min(image.size) / factor)
    for start in range(0, max(image.size), step):
        end = min(start + step, max(image.size))
        box = (start, 0, end, height) if width > height else (0, start, width, end)
        left, top, right, bottom = (box[1], box[0], box[3], box[2]) if is_sideways else box
        if orientation in (2, 3, 7, 8):
            left, right = image.width - right, image.width - left
        if orientation in (3, 4, 6, 7):
            top, bottom = image.height - bottom, image.height - top
        strip = image.crop((left, top, right, bottom))
        yield box[:2], strip.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else strip


def _srgb_converter(image: Image.Image) -> Callable[[Image.Image], Image.Image]:
    """Return a function that converts any part of the image as it would the whole."""
    is_deep = image.mode == "F" or image.mode.startswith("I")
    white = _white_level(image) if is_deep else 0
    background = _background(image) if image.has_transparency_data and not is_deep else ""
    mode, transform = "RGB" if background else image.mode, None
    if (profile := image.info.get("icc_profile")) and mode in ("RGB", "CMYK"):
        with suppress(ImageCms.PyCMSError):  # a broken profile does not spoil the pixels
            srgb = ImageCms.createProfile("sRGB")
            transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB")

    def convert(part: Image.Image) -> Image.Image:
        if white:  # Pillow's own conversion clips at 255
            part = Image.fromarray((_values(part).clip(0) * (255 / white)).round().astype(np.uint8))
        if background:
            part = _on_colour(part.convert("RGBA"), background)
        return transform.apply(part) if transform else part.convert("RGB")

    return convert


def _on_colour(drawing: Image.Image, colour: str) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", drawing.size, colour), drawing).convert("RGB")


def _background(image: Image.Image) -> str:
    """Return the colour to put behind a transparent image: white, unless that would hide it."""
    colour = "white"
    for _, strip in _strips(image):
        drawing = strip.convert("RGBA")
        if (opacity := drawing.getchannel("A")).getbbox():
            on_white = _on_colour(drawing, "white").convert("L")
            if ImageStat.Stat(on_white, opacity).extrema[0][0] <= _INVISIBLE_ON_WHITE:
                return "white"
            colour = "black"
    return colour


def _values(image: Image.Image) -> np.ndarray:
    return np.nan_to_num(np.asarray(image, dtype=np.float32))


def _white_level(image: Image.Image) -> float:
    """Return the value that stands for white in an image of deep or floating-point pixels."""
    brightest = max(float(_values(strip).max()) for _, strip in _strips(image))
    whites = (1, 255, 65535) if image.mode == "F" else (65535,)
    return next((level for level in whites if brightest <= level), brightest)
