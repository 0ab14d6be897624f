"""Decodes image files to the pixels that a viewer shows, at their full depth."""

import math
import re
import sys
from dataclasses import replace
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageFile, TiffImagePlugin, UnidentifiedImageError

from ..extras import import_extra
from . import colour
from .picture import Array, Picture
from .reading import Reading

MAX_PIXELS = 170_000_000
EXTENSIONS = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".avif",
    ".heic", ".heif",
)  # fmt: skip
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF")
# Pillow's names for 16-bit colour: the bands, and big, little or native byte order.
_DEEP_COLOUR = re.compile(r"\b(?!I;)([A-Za-z]+);16([BLN])")
_HEIF_BRANDS = (b"heic", b"heix", b"hevc", b"heim", b"heis", b"mif1", b"msf1")
# A JPEG is decoded at no less than this many times the size wanted. At 2, photos fall below
# 45 dB PSNR of a full decode.
_OVERSAMPLING = 3


def open_image(file: IO[bytes]) -> ImageFile.ImageFile:
    """Read the header only. The content decides the format, whatever the name says."""
    try:
        return Image.open(file, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise _too_large() from error
    except UnidentifiedImageError:
        file.seek(0)
        head = file.read(12)
    if head.startswith(tuple(TiffImagePlugin.PREFIXES)):
        raise ValueError(
            "is damaged, or a kind of TIFF that Pillow cannot read, such as float colour. Such "
            "data can be saved as .npy and read as tensors"
        )
    if head[4:8] != b"ftyp" or head[8:] not in _HEIF_BRANDS:
        raise ValueError("is damaged, or not an image" if head else "is empty")
    import_extra("pillow_heif", "heic", "Reading HEIC").register_heif_opener()
    return Image.open(file, formats=["HEIF"])


def decode(file: IO[bytes], reading: Reading, size: int | None) -> Picture:
    """A file's first frame. `size` is the largest that will be asked of it."""
    image = open_image(file)
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise _too_large()
    if image.tile and (deep := _DEEP_COLOUR.search(str(image.tile[0].args))):
        is_planar = getattr(image, "tag_v2", {}).get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2
        if deep[1] in (("R",) if is_planar else ("RGB", "RGBA", "RGBX", "LA")):
            return from_pillow(image, reading, _deep_colour(file, image, *deep.groups()))
        if reading.value_range:
            raise ValueError(
                "is a kind of 16-bit TIFF that can be read only at 8 bits, so value_range cannot "
                "apply. Save it as interleaved RGB"
            )
    drafted = image.draft(None, (size * _OVERSAMPLING,) * 2) if size else None
    picture = from_pillow(image, reading)
    if drafted is None:
        return picture
    return replace(picture, reduction=round(width / drafted[1][2]), original=(height, width))


def from_pillow(image: Image.Image, reading: Reading, deep: Array | None = None) -> Picture:
    """`deep` is the image's 16-bit values, where Pillow would keep only 8."""
    image.load()
    profile = None if reading.ignore_profiles else image.info.get("icc_profile")
    if deep is not None or image.mode.startswith(("I", "F")):
        stored = np.atleast_3d(np.asarray(image)) if deep is None else deep
        values, highest = _deep_values(image, stored, reading)
    else:
        if image.mode == "CMYK" and profile and (found := colour.transform(profile, "CMYK")):
            flat, profile = found.apply(image), None
        else:
            flat = _flattened(image)
        values, highest = np.atleast_3d(np.array(flat)), 255
    low, high = reading.value_range or (0, highest)
    converts = (
        isinstance(profile, bytes) and reading.value_range is None and highest in (255, 65535)
    )
    return Picture(
        values,
        (low, high),
        orientation=image.getexif().get(ExifTags.Base.Orientation, 1),
        to_srgb=colour.converter(profile, values.shape[2]) if converts else None,
    )


def _flattened(image: Image.Image) -> Image.Image:
    """Mode L or RGB, laid over white."""
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    if not image.has_transparency_data:
        return image if image.mode == mode else image.convert(mode)
    layer = image.convert(mode + "A")
    white = Image.new(mode, image.size, "white")
    white.paste(layer, mask=layer)
    return white


def _deep_values(image: Image.Image, stored: Array, reading: Reading) -> tuple[Array, int]:
    if stored.dtype.str[1:] != "u2" and reading.value_range is None:
        raise ValueError(
            f"holds {stored.dtype} values, from {stored.min():g} to {stored.max():g}, whose range "
            "is not known. Set value_range=[lowest,highest]"
        )
    values: Array = stored.astype(np.float32)
    highest = 65535
    if isinstance(image, TiffImagePlugin.TiffImageFile) and image.mode.startswith("I;16"):
        highest = 2 ** math.prod(image.tag_v2[TiffImagePlugin.BITSPERSAMPLE]) - 1
        if image.tag_v2.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 0:  # White is zero.
            values = highest - values
    if values.shape[2] in (2, 4):
        values = highest + (values[..., :-1] - highest) * (values[..., -1:] / highest)
    elif "transparency" in image.info:
        values[(stored == image.info["transparency"]).all(2)] = highest
    return values, highest


def _deep_colour(file: IO[bytes], image: Image.Image, bands: str, order: str) -> Array:
    """Pillow keeps a 16-bit colour's high byte. Told the other byte order, it keeps the low one."""

    def unpacked(old: str, new: str) -> Array:
        again = open_image(file)
        for i, tile in enumerate(again.tile):
            raw_mode, *rest = tile.args if isinstance(tile.args, tuple) else [tile.args]
            raw_mode = str(raw_mode).replace(old, new)
            again.tile[i] = tile._replace(args=(raw_mode, *rest) if rest else raw_mode)
        return np.asarray(again)

    if bands == "LA":  # Its four bytes fit one 8-bit colour.
        return unpacked("LA;16B", "RGBA").view(">u2")
    is_little = order == "L" or (order == "N" and sys.byteorder == "little")
    low = unpacked(f";16{order}", ";16B" if is_little else ";16L")
    values: Array = np.asarray(image).astype(np.uint16) << 8 | low
    return values


def _too_large() -> ValueError:
    return ValueError(f"is over the limit of {MAX_PIXELS // 10**6} megapixels")
