"""Encodes pictures: PNG and JPEG files, and an animation as a GIF."""

import io
import math
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from ..inputs import MIN_CELL
from ..records import Animation

_FRAME_MS, _PAUSE_MS, _BANNER = 150, 1000, 24


def encoded(image: Image.Image, kind: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def png(image: Image.Image) -> bytes:
    return encoded(image, "PNG", compress_level=2)


def gif(animation: Animation) -> bytes:
    """Each frame enlarged without smoothing, under its timestep."""
    _, height, width, _ = animation.frames.shape
    zoom, font, frames = math.ceil(MIN_CELL / height), ImageFont.load_default(15), []
    for t, pixels in zip(animation.timesteps, animation.frames, strict=True):
        picture = Image.fromarray(pixels).quantize(254, Image.Quantize.FASTOCTREE)
        frame = Image.new("P", (max(width * zoom, 100), height * zoom + _BANNER), 255)
        frame.putpalette(
            [*((picture.getpalette() or []) + [0] * 765)[:762], 0, 0, 0, 255, 255, 255]
        )
        frame.paste(
            picture.resize((width * zoom, height * zoom), Image.Resampling.NEAREST), (0, _BANNER)
        )
        ImageDraw.Draw(frame).text((6, 3), f"t = {t}", 254, font)
        frames.append(frame)
    durations = [_PAUSE_MS if i in (0, len(frames) - 1) else _FRAME_MS for i in range(len(frames))]
    return encoded(
        frames[0], "GIF", save_all=True, append_images=frames[1:], loop=0, optimize=False,
        duration=durations if len(frames) > 1 else _PAUSE_MS,
    )  # fmt: skip
