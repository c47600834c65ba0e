"""Turn a file into an upright sRGB image, however it was saved."""

import base64
import io
from contextlib import suppress

import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps

from diet_core.data import limits
from diet_core.data.files import ImageFile
from diet_core.errors import DietError

pillow_heif.register_heif_opener()

_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "TIFF", "BMP", "PPM", "JPEG2000", "ICO")
_WORKING_SIDE = 1024  # far above any model's input, far below a modern photo


def open_image(file: ImageFile) -> Image.Image:
    """Return a file's image."""
    return decode_image(file.read(), file.name)


def thumbnail_uri(thumbnail: bytes) -> str:
    """Return a thumbnail as an address that a browser can show."""
    return "data:image/webp;base64," + base64.b64encode(thumbnail).decode()


def decode_image(content: bytes, name: str) -> Image.Image:
    """Return the image in a file's bytes, reduced if it is huge. `name` is for error messages."""
    too_large = f"{name} has more than the limit of {limits.IMAGE_PIXELS // 10**6} megapixels."
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if image.width * image.height > limits.IMAGE_PIXELS:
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
    """Scale deep or floating-point pixels to 8 bits. Pillow's own conversion clips at 255."""
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    brightest = float(values.max())
    whites = (1, 255, 65535) if image.mode == "F" else (65535,)
    white = next((level for level in whites if brightest <= level), brightest)
    return Image.fromarray((values.clip(0) * (255 / white)).round().astype(np.uint8))
