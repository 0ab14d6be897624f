"""Builds image files, some of which Pillow cannot write."""

import struct
import zlib

import numpy as np
from PIL import Image
from running import ROOT

PHOTOS = ROOT / "diffusion_core/data/photos"


def photo(size=(120, 90), name="astronaut"):
    return Image.open(PHOTOS / f"{name}.jpg").convert("RGB").resize(size)


def grey_folder(folder, names):
    """Image i is flat, of value 10 i."""
    for i, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), (10 * i,) * 3).save(folder / name, "PNG")
    return folder


def noise_folder(folder, count, size=24):
    folder.mkdir()
    generator = np.random.default_rng(0)
    for i in range(count):
        pixels = generator.normal(generator.uniform(40, 210), 20, (size, size, 3))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{i:03}.png")
    return folder


def png_16(pixel, side=4, extra=()):
    """A flat 16-bit PNG, whose colour type follows the pixel's length."""
    header = struct.pack(">IIBBBBB", side, side, 16, {1: 0, 2: 4, 3: 2, 4: 6}[len(pixel)], 0, 0, 0)
    rows = (b"\0" + np.array(pixel, ">u2").tobytes() * 4) * 4
    chunks = [(b"IHDR", header), *extra, (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        for kind, body in chunks
    )


def linear_profile(space):
    """An ICC profile of linear light: grey, or with sRGB's primaries."""

    def xyz(*values):
        return b"XYZ \0\0\0\0" + struct.pack(">3i", *(round(value * 65536) for value in values))

    white, line = xyz(0.9642, 1, 0.8249), b"curv" + bytes(8)
    tags = {b"wtpt": white, b"kTRC": line}
    if space == b"RGB ":
        tags = {b"wtpt": white, b"rTRC": line, b"gTRC": line, b"bTRC": line}
        tags |= {
            b"rXYZ": xyz(0.4361, 0.2225, 0.0139),
            b"gXYZ": xyz(0.3851, 0.7169, 0.0971),
            b"bXYZ": xyz(0.1431, 0.0606, 0.7141),
        }
    table, body = struct.pack(">I", len(tags)), b""
    for name, content in tags.items():
        table += name + struct.pack(">II", 132 + 12 * len(tags) + len(body), len(content))
        body += content
    header = struct.pack(">I4xI", 128 + len(table + body), 0x02100000) + b"mntr" + space + b"XYZ "
    return (header + bytes(12) + b"acsp" + bytes(28) + white[8:]).ljust(128, b"\0") + table + body
