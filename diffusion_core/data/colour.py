"""Embedded colour profiles: conversion to sRGB, which is what a viewer shows."""

import functools
import io
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image, ImageCms
from torch.nn.functional import grid_sample

from .picture import Array


@functools.lru_cache(32)
def transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """The conversion from this mode to RGB. As in a viewer, an unusable profile is ignored."""
    try:
        source, srgb = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
        # Little CMS's one-pixel cache is not safe to share between threads.
        return ImageCms.buildTransform(source, srgb, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    except (OSError, ImageCms.PyCMSError):
        return None


@functools.lru_cache(32)
def converter(profile: bytes, channels: int) -> Callable[[Array], Array] | None:
    """A function on [H, W, C], uint8 or 16-bit values as floats, unless nothing would change."""
    found = transform(profile, "L" if channels == 1 else "RGB")
    if found is None:
        return None

    def convert_bytes(values: Array) -> Array:
        image = Image.fromarray(values[..., 0] if channels == 1 else values)
        return np.asarray(found.apply(image))[..., :channels]

    @functools.cache
    def table() -> torch.Tensor:
        nodes = _lattice(channels, 1 if channels == 1 else 3)
        side = (1, 1, 256) if channels == 1 else (86, 86, 86)
        return torch.tensor(convert_bytes(nodes)).view(*side, channels).permute(3, 0, 1, 2) * 257.0

    def convert(values: Array) -> Array:
        if values.dtype == np.uint8:
            return convert_bytes(values)
        # Pillow converts 8 bits only. Interpolating between its results keeps the depth.
        places = torch.from_numpy(values / 32767.5 - 1).flip(-1).expand(-1, -1, 3)
        sampled = grid_sample(table()[None], places[None, None], "bilinear", "border", True)
        return sampled[0, :, 0].permute(1, 2, 0).numpy()

    probe = _lattice(channels, 17)
    return convert if np.abs(convert_bytes(probe).astype(int) - probe).max() > 1 else None


def _lattice(channels: int, step: int) -> Array:
    levels = np.arange(0, 256, step, dtype=np.uint8)
    return np.stack(np.meshgrid(*[levels] * channels, indexing="ij"), -1).reshape(1, -1, channels)
