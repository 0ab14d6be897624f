"""The noise stream on the CPU: Philox4x32-10 and Box-Muller, in a form that LLVM vectorises.

A call to the maths library would stop the vectoriser, so ln and sin are polynomials: Chebyshev
interpolants whose error is below float32 rounding. `docs/noise.md` defines the stream.
"""

import numpy as np
from numpy import float32, int32, uint32, uint64

from .native import fused, inlined

# -2 ln(1 + f) / f for 1 + f in [sqrt(1/2), sqrt(2)], and sin(pi y) / y in y^2 for |y| <= 1/2.
_LOG = (
    *(-0.170666263, 0.285385162, -0.29954803, 0.331559867, -0.399118662),
    *(0.500027061, -0.666683853, 0.99999994, -2.0),
)
_SIN = (0.0776559114, -0.598290384, 2.55007744, -5.1677103, 3.14159274)
_SQRT_HALF_BITS = 0x3F3504F3


@inlined
def philox(
    key: uint64, c0: uint64, c1: uint64, c2: uint64, c3: uint64
) -> tuple[uint32, uint32, uint32, uint32]:
    """Ten rounds on 32-bit words. They ride in 64-bit lanes, where the multiply is native."""
    low, half = uint64(0xFFFFFFFF), uint64(32)
    k0, k1 = key, key >> half
    for _ in range(10):
        p0, p1 = uint64(0xD2511F53) * (c0 & low), uint64(0xCD9E8D57) * (c2 & low)
        c0, c1, c2, c3 = (p1 >> half) ^ c1 ^ k0, p1, (p0 >> half) ^ c3 ^ k1, p0
        k0, k1 = k0 + uint64(0x9E3779B9), k1 + uint64(0xBB67AE85)
    return uint32(c0), uint32(c1), uint32(c2), uint32(c3)


@inlined
def _polynomial(coefficients: tuple[float, ...], x: float32) -> float32:
    total = float32(coefficients[0])
    for coefficient in coefficients[1:]:
        total = fused(total, x, float32(coefficient))
    return total


@inlined
def _sin_pi(y: float32) -> float32:
    return y * _polynomial(_SIN, y * y)


@inlined
def box_muller(first: uint32, second: uint32) -> tuple[float32, float32]:
    """Two words to two normals. u lies in [2^-31, 1], so the radius is finite."""
    bits = float32(int32(first >> uint32(1) | uint32(1))).view(int32)
    exponent = int32(bits - _SQRT_HALF_BITS) >> 23
    f = int32(bits - (exponent << 23)).view(float32) - float32(1)
    whole = float32(int32(31 - exponent)) * float32(2 * np.log(2))
    radius = np.sqrt(fused(f, _polynomial(_LOG, f), whole))
    half_turns = float32(int32(int32(second) >> 8)) * float32(2.0**-23)
    folded = float32(0.5) - np.abs(half_turns)
    sine = np.copysign(_sin_pi(float32(0.5) - np.abs(folded)), half_turns)
    return radius * _sin_pi(folded), radius * sine
