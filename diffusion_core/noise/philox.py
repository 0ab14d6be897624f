"""The noise stream on the CPU: Philox4x32-10 and Box-Muller. `docs/noise.md` defines it.

The maths library has no vector ln or sin, so they are polynomials: Chebyshev interpolants whose
error is below float32 rounding.
"""

import math
from collections.abc import Sequence
from typing import Any

from numba.core import types

from .lanes import F32, I32, I64, Lanes
from .native import intrinsic

PHILOX_LANES, NORMAL_LANES = 16, 32
# -2 ln(1 + f) / f for 1 + f in [sqrt(1/2), sqrt(2)], and sin(pi y) / y in y^2 for |y| <= 1/2.
_LOG = (
    -0.170666263, 0.285385162, -0.29954803, 0.331559867, -0.399118662, 0.500027061,
    -0.666683853, 0.99999994, -2.0,
)  # fmt: skip
_SIN = (0.0776559114, -0.598290384, 2.55007744, -5.1677103, 3.14159274)
_SQRT_HALF_BITS = 0x3F3504F3


def _philox(key: Sequence[Lanes], counter: Sequence[Lanes]) -> Sequence[Lanes]:
    (k0, k1), (c0, c1, c2, c3) = key, counter
    for _ in range(10):
        (low0, high0), (low1, high1) = _product(c0, 0xD2511F53), _product(c2, 0xCD9E8D57)
        c0, c1, c2, c3 = high1 ^ (c1 ^ k0), low1, high0 ^ (c3 ^ k1), low0
        k0, k1 = k0 + 0x9E3779B9, k1 + 0xBB67AE85
    return c0, c1, c2, c3


def _product(words: Lanes, factor: int) -> list[Lanes]:
    """The low and high words of each 64-bit product. Processors multiply every other lane."""
    pairs, count = words.view(I64), len(words)
    even = (pairs.apply("and_", 0xFFFFFFFF) * factor).view(I32)
    odd = (pairs.apply("lshr", 32) * factor).view(I32)
    return [
        even.picked(odd, [i + half + i % 2 * (count - 1) for i in range(count)]) for half in (0, 1)
    ]


def _polynomial(coefficients: Sequence[float], x: Lanes) -> Lanes:
    total = x.filled(coefficients[0])
    for coefficient in coefficients[1:]:
        total = total.call("fmuladd", x, coefficient)
    return total


def _box_muller(first: Lanes, second: Lanes) -> tuple[Lanes, Lanes]:
    """Two words to two normals. u lies in [2^-31, 1], so the radius is finite."""
    bits = first.apply("lshr", 1).apply("or_", 1).to_float().view(I32)
    exponent = (bits - _SQRT_HALF_BITS).apply("ashr", 23)
    f = (bits - exponent.apply("shl", 23)).view(F32) - 1.0
    whole = (31 - exponent).to_float() * (2 * math.log(2))
    radius = f.call("fmuladd", _polynomial(_LOG, f), whole).call("sqrt")
    half_turns = second.apply("ashr", 8).to_float() * 2.0**-23
    folded = 0.5 - abs(half_turns)
    cosine, sine = (y * _polynomial(_SIN, y * y) for y in (folded, 0.5 - abs(folded)))
    return radius * cosine, radius * sine.call("copysign", half_turns)


@intrinsic
def scramble(
    _: Any, seed: Any, counters: Any, later: Any, purpose: Any, words: Any, at: Any, pitch: Any
) -> Any:
    """Philox for PHILOX_LANES blocks from `at`, taken `later` steps on.

    `counters` holds rows of blocks, steps and image indices, each `pitch` long. `words` gets one
    row of the words that set radii and one of those that set angles, each twice as long.
    """

    def build(_context: Any, builder: Any, _: Any, args: Any) -> None:
        seed, counters, later, purpose, words, at, pitch = args
        rows = (builder.add(at, builder.mul(pitch, I64(row))) for row in range(3))
        block, step, index = (
            Lanes.load(builder, builder.gep(counters, [row]), PHILOX_LANES) for row in rows
        )
        k0, k1, added, last = (
            block.filled(builder.trunc(value, I32))
            for value in (seed, builder.lshr(seed, I64(32)), later, purpose)
        )
        w0, w1, w2, w3 = _philox((k0, k1), (block, step + added, index, last))
        for start, pair in ((at, w0.interleaved(w2)), (builder.add(at, pitch), w1.interleaved(w3))):
            pair.store(builder.gep(words, [builder.add(start, start)]))

    word, whole = types.CPointer(types.uint32), types.int64
    return types.void(whole, word, whole, whole, word, whole, whole), build


@intrinsic
def to_normals(_: Any, words: Any, normals: Any, at: Any, pitch: Any) -> Any:
    """Box-Muller for NORMAL_LANES pairs from `at`, of the two rows that `scramble` wrote."""

    def build(_context: Any, builder: Any, _: Any, args: Any) -> None:
        words, normals, at, pitch = args
        starts = at, builder.add(at, builder.add(pitch, pitch))
        pair = (Lanes.load(builder, builder.gep(words, [start]), NORMAL_LANES) for start in starts)
        cosine, sine = _box_muller(*pair)
        cosine.interleaved(sine).store(builder.gep(normals, [builder.add(at, at)]))

    whole = types.int64
    return types.void(
        types.CPointer(types.uint32), types.CPointer(types.float32), whole, whole
    ), build
