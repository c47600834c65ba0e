"""Turn a file into an upright sRGB picture, however it was saved."""

import base64
import hashlib
import io
import warnings
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps

from diet_core.data import limits
from diet_core.data.files import PictureFile
from diet_core.data.passing import PassingMemory
from diet_core.errors import DietError
from diet_core.paths import ASSETS

pillow_heif.register_heif_opener()
# Our own limit on pixels, with its own message, stands in for this warning.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "TIFF", "BMP", "PPM", "JPEG2000", "ICO")
_WORKING_SIDE = 1024  # far above any model's input, far below a modern photo
_THUMBNAIL_SIDE = 96

_thumbnails = PassingMemory[bytes](16 * limits.MEGABYTE, len)


@dataclass(frozen=True)
class Picture:
    """A file that is known to decode. `digest` is the SHA-256 of its bytes."""

    file: PictureFile
    digest: str
    thumbnail: bytes


# These never change, and a room asks for them at every move of a slider.
_shipped: dict[PictureFile, Picture] = {}


def read_picture(file: PictureFile) -> Picture:
    if file in _shipped:
        return _shipped[file]
    content = file.read()
    digest = hashlib.sha256(content).hexdigest()
    if (thumbnail := _thumbnails.get(digest)) is None:
        _thumbnails.put(digest, thumbnail := _thumbnail(content, file.name))
    picture = Picture(file, digest, thumbnail)
    if file.path.is_relative_to(ASSETS):
        _shipped[file] = picture
    return picture


def open_image(file: PictureFile) -> Image.Image:
    return _decode(file.read(), file.name)


def thumbnail_uri(thumbnail: bytes) -> str:
    return "data:image/webp;base64," + base64.b64encode(thumbnail).decode()


def _thumbnail(content: bytes, name: str) -> bytes:
    image = _decode(content, name)
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    buffer = io.BytesIO()
    image.save(buffer, "WEBP", quality=70, method=2)
    return buffer.getvalue()


def _decode(content: bytes, name: str) -> Image.Image:
    too_large = f"{name} has more than the limit of {limits.PICTURE_PIXELS // 10**6} megapixels."
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if image.width * image.height > limits.PICTURE_PIXELS:
            raise DietError(too_large)
        image.draft(None, (_WORKING_SIDE, _WORKING_SIDE))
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


def _to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode == "F" or image.mode.startswith("I"):
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    if profile and image.mode in ("RGB", "CMYK"):
        with suppress(ImageCms.PyCMSError):  # a broken profile does not spoil the pixels
            srgb = ImageCms.createProfile("sRGB")
            converted = ImageCms.profileToProfile(
                image, io.BytesIO(profile), srgb, outputMode="RGB"
            )
            image = converted or image
    return image.convert("RGB")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a 16-bit picture white."""
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    brightest = float(values.max())
    whites = (1, 255, 65535) if image.mode == "F" else (65535,)
    white = next((level for level in whites if brightest <= level), brightest)
    return Image.fromarray((values.clip(0) * (255 / white)).round().astype(np.uint8))
