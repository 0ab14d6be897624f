"""The CUDA kernels, in Triton. They take the same arguments as the CPU's.

A program holds a tile of ROWS images by COLUMNS values in registers.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .addresses import Address, fresh_seed

MIX_TILE = 2048
CHAIN_TILE = 512  # Smaller, since a chain's only parallelism is across its values.
_UNSPECIALISED = ["rows", "seed", "first_index", "step", "purpose", "num_stops"]


@triton.jit  # type: ignore[untyped-decorator]
def _tile(rows: tl.tensor, width: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tuple:
    pieces = tl.cdiv(width, COLUMNS)
    row = (tl.program_id(0) // pieces).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    start = (tl.program_id(0) % pieces).to(tl.int64) * COLUMNS
    column = start + tl.arange(0, COLUMNS)[None, :]
    block = start // 4 + tl.arange(0, COLUMNS // 4)[None, :]
    return row, block, row * width + column, (row < rows) & (column < width)


@triton.jit  # type: ignore[untyped-decorator]
def _box_muller(first: tl.tensor, second: tl.tensor) -> tl.tuple:
    u = ((first >> 1) | 1).to(tl.float32) * 2.0**-31
    radius = tl.sqrt(-2 * tl.log(u))
    angle = (second.to(tl.int32, bitcast=True) >> 8).to(tl.float32) * (3.141592653589793 * 2.0**-23)
    return radius * tl.cos(angle), radius * tl.sin(angle)


@triton.jit  # type: ignore[untyped-decorator]
def _draw(
    seed: tl.tensor, block: tl.tensor, step: tl.tensor, index: tl.tensor, purpose: tl.tensor
) -> tl.tensor:
    zero = (block + index).to(tl.uint32) & 0
    w0, w1, w2, w3 = tl.philox(
        seed,
        zero | block.to(tl.uint32),
        zero | step.to(tl.uint32),
        zero | index.to(tl.uint32),
        zero | purpose.to(tl.uint32),
    )
    z0, z1 = _box_muller(w0, w1)
    z2, z3 = _box_muller(w2, w3)
    return tl.interleave(tl.interleave(z0, z2), tl.interleave(z1, z3))


@triton.jit  # type: ignore[untyped-decorator]
def _combine(a: tl.tensor, x: tl.tensor, sigma: tl.tensor, noise: tl.tensor) -> tl.tensor:
    signal = a * x.to(a.dtype)
    return tl.where(sigma == 0, signal, signal + sigma * noise.to(a.dtype))


@triton.jit(do_not_specialize=_UNSPECIALISED)  # type: ignore[untyped-decorator]
def mix_kernel(
    x: tl.tensor,
    scales: tl.tensor,
    noise: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    width: tl.tensor,
    seed: tl.tensor,
    seed_at: tl.tensor,
    first_index: tl.tensor,
    step: tl.tensor,
    steps: tl.tensor,
    purpose: tl.tensor,
    DRAWS: tl.constexpr,
    PER_ROW: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    row, block, at, inside = _tile(rows, width, ROWS, COLUMNS)
    if DRAWS:
        key = seed if seed_at is None else tl.load(seed_at)
        when = step if steps is None else tl.load(steps + row, row < rows)
        eps = _draw(key, block, when, first_index + row, purpose)
        if noise is not None:
            tl.store(noise + at, eps, inside)
    else:
        eps = tl.load(noise + at, inside)
    if x is not None:
        pair = scales + row * (2 * PER_ROW)
        a, sigma = tl.load(pair, row < rows), tl.load(pair + 1, row < rows)
        tl.store(out + at, _combine(a, tl.load(x + at, inside), sigma, eps), inside)


@triton.jit(do_not_specialize=_UNSPECIALISED)  # type: ignore[untyped-decorator]
def chain_kernel(
    x: tl.tensor,
    scales: tl.tensor,
    stops: tl.tensor,
    num_stops: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    width: tl.tensor,
    seed: tl.tensor,
    seed_at: tl.tensor,
    first_index: tl.tensor,
    purpose: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    row, block, at, inside = _tile(rows, width, ROWS, COLUMNS)
    key = seed if seed_at is None else tl.load(seed_at)
    state = tl.load(x + at, inside).to(scales.dtype.element_ty)
    t = tl.zeros((), tl.int64)
    stop = 0
    while stop < num_stops:
        until = tl.load(stops + 2 * stop)
        while t < until:
            a, sigma = tl.load(scales + 2 * t), tl.load(scales + 2 * t + 1)
            t += 1
            state = _combine(a, state, sigma, _draw(key, block, t, first_index + row, purpose))
        tl.store(out + tl.load(stops + 2 * stop + 1) * rows * width + at, state, inside)
        stop += 1


def _launch(kernel: Any, like: Tensor, tile: int, where: Address, **arguments: Any) -> None:
    rows = like.shape[0]
    width = like.numel() // rows
    columns = min(tile, max(4, 1 << (width - 1).bit_length()))
    programs = -(-rows // (tile // columns)) * -(-width // columns)
    with torch.cuda.device_of(like):  # type: ignore[no-untyped-call]
        kernel[(programs,)](
            rows=rows,
            width=width,
            seed=where.seed or 0,
            seed_at=fresh_seed(like.device) if where.seed is None else None,
            first_index=where.first_index,
            purpose=where.purpose,
            ROWS=tile // columns,
            COLUMNS=columns,
            **arguments,
        )


def mix(
    x: Tensor | None,
    scales: Tensor | None,
    noise: Tensor | None,
    where: Address | None,
    out: Tensor,
) -> None:
    """out = a x + sigma eps. With `where`, eps is drawn, and stored in `noise` if that is given."""
    place = where or Address(0)
    step, steps = (place.step, None) if isinstance(place.step, int) else (0, place.step)
    _launch(
        mix_kernel, out, MIX_TILE, place,
        x=x, scales=scales, noise=noise, out=out, step=step, steps=steps,
        DRAWS=where is not None, PER_ROW=int(scales is not None and scales.shape[0] > 1),
    )  # fmt: skip


def chain(x: Tensor, scales: Tensor, stops: Tensor, where: Address, out: Tensor) -> None:
    """Take every step up to the last stop. Each row of `stops` is a timestep and its frame."""
    _launch(
        chain_kernel, x, CHAIN_TILE, where,
        x=x, scales=scales, stops=stops, num_stops=len(stops), out=out,
    )  # fmt: skip
