"""One raw entry of a source, and its way to arrays."""

import io
from collections.abc import Sequence
from hashlib import file_digest
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from .arrays import from_array
from .decoding import decode, from_pillow
from .log import sha256
from .picture import Array, Picture
from .reading import Reading

Raw = Path | bytes | Image.Image | Array | Exception


class Entry(NamedTuple):
    """An image before decoding. An exception stands for one that could not be fetched."""

    position: int
    name: str
    raw: Raw


class Loaded(NamedTuple):
    position: int
    name: str
    images: list[Array]
    digest: str
    side: int
    is_grey: bool


def load(entry: Entry, reading: Reading, sizes: Sequence[int | None]) -> Loaded:
    picture, digest = _picture(
        entry.raw, reading, None if None in sizes else max(filter(None, sizes))
    )
    if picture.values.dtype.kind == "f" and not np.isfinite(picture.values).all():
        raise ValueError("holds NaN or infinity")
    channels = None if isinstance(entry.raw, np.ndarray) else reading.channels or 3
    images = [picture.render(size, channels) for size in sizes]
    if reading.value_range and np.abs(images[0]).mean() > 2:
        raise ValueError(
            f"has values from {picture.values.min():g} to {picture.values.max():g}, far outside "
            f"value_range={list(reading.value_range)}"
        )
    is_grey = picture.values.shape[2] == 1
    return Loaded(entry.position, entry.name, images, digest, min(picture.shape), is_grey)


def _picture(raw: Raw, reading: Reading, size: int | None) -> tuple[Picture, str]:
    if isinstance(raw, Exception):
        raise raw
    if isinstance(raw, (Path, bytes)):
        with raw.open("rb") if isinstance(raw, Path) else io.BytesIO(raw) as file:
            picture = decode(file, reading, size)
            file.seek(0)
            return picture, file_digest(file, "sha256").hexdigest()
    picture = (
        from_pillow(raw, reading) if isinstance(raw, Image.Image) else from_array(raw, reading)
    )
    return picture, sha256(picture.values.tobytes())
