"""The CPU kernels. They work on tiles small enough to stay in the first-level cache.

A batch is a matrix of one row per image. A tile is part of a long row or several short ones, so
the draw vectorises whatever the shape. A kernel takes one argument, a task of 64-bit integers,
because that is what a native thread can be handed.
"""

import ctypes
import functools
from typing import Any

import torch
from numpy import float32, int64, uint32
from torch import Tensor

from .addresses import Address, fresh_seed
from .native import (
    STORAGE,
    advanced,
    claim,
    entry_point,
    inlined,
    narrow,
    pointer,
    stack_array,
    widen,
)
from .philox import NORMAL_LANES, PHILOX_LANES, scramble, to_normals
from .threads import run_on_threads

TILE = 1024
BLOCKS = TILE // 4
(
    NEXT, ROWS, WIDTH, X, OUT, SCALES, PER_ROW, SEED, FIRST_INDEX, STEP, STEPS, PURPOSE,
    NOISE, DRAWS, STOPS, NUM_STOPS,
) = range(16)  # fmt: skip
_Task = ctypes.c_int64 * 16
_CPU = torch.device("cpu")


@inlined
def _tiling(task: Any) -> Any:
    """The number of tiles, and a tile's size, its rows, and how many it takes to span a row."""
    size = TILE if task[DRAWS] else 16 * TILE  # Given noise needs no scratch, and streams better.
    rows, pieces = max(size // (task[WIDTH] + 3 & -4), 1), -(-task[WIDTH] // size)
    return -(-task[ROWS] // rows) * pieces, size, rows, pieces


@inlined
def _tile(task: Any, tiling: Any, number: int) -> Any:
    """The tile's first row, row count, first column, column count, and row pitch in scratch."""
    _, size, rows, pieces = tiling
    band, piece = divmod(number, pieces)
    row, column = band * rows, piece * size
    columns = min(size, task[WIDTH] - column)
    return row, min(rows, task[ROWS] - row), column, columns, columns + 3 & -4


@inlined
def _set_counters(task: Any, tile: Any, counters: Any) -> None:
    row, rows, column, _, pitch = tile
    blocks = pitch // 4
    for r in range(rows):
        step = pointer(task[STEPS], int64)[row + r] if task[STEPS] else task[STEP]
        index = task[FIRST_INDEX] + row + r
        for block in range(blocks):
            at = r * blocks + block
            counters[at] = column // 4 + block
            counters[BLOCKS + at], counters[2 * BLOCKS + at] = step, index


@inlined
def _draw(task: Any, tile: Any, later: int, scratch: Any) -> None:
    """Fill the scratch's normals with the tile's noise, `later` steps after its counters'."""
    counters, words, normals = scratch
    seed, purpose, blocks = task[SEED], task[PURPOSE], tile[1] * tile[4] // 4
    for at in range(0, blocks, PHILOX_LANES):
        scramble(seed, counters, later, purpose, words, at, BLOCKS)
    for at in range(0, 2 * blocks, NORMAL_LANES):
        to_normals(words, normals, at, BLOCKS)


@inlined
def _copy(source: Any, start: int, out: Any, at: int, count: int, storage: Any) -> None:
    for i in range(count):
        out[at + i] = narrow(widen(source[start + i]), storage)


@inlined
def _mix(a: Any, x: Any, sigma: Any, noise: Any, out: Any, count: int, storage: Any) -> None:
    if sigma == 0:  # Adding 0 would lose the sign of -0.
        for i in range(count):
            out[i] = narrow(a * widen(x[i]), storage)
    else:
        for i in range(count):
            out[i] = narrow(a * widen(x[i]) + sigma * widen(noise[i]), storage)


@functools.cache
def _mix_kernel(dtype: torch.dtype) -> Any:
    storage, size = STORAGE[dtype], dtype.itemsize
    real = STORAGE[torch.promote_types(dtype, torch.float32)]

    def kernel(task: Any) -> None:
        counters, normals = stack_array(TILE, uint32), stack_array(TILE, float32)
        scratch = counters, stack_array(TILE, uint32), normals
        scales, tiling = pointer(task[SCALES], real), _tiling(task)
        tiles = tiling[0]
        share = min(tiles // 16 + 1, 32 * TILE // tiling[1])
        while True:
            first = claim(task) * share
            if first >= tiles:
                return
            for number in range(first, min(first + share, tiles)):
                row, rows, column, columns, pitch = tile = _tile(task, tiling, number)
                if task[DRAWS]:
                    _set_counters(task, tile, counters)
                    _draw(task, tile, 0, scratch)
                for r in range(rows):
                    offset = ((row + r) * task[WIDTH] + column) * size
                    noise = pointer(task[NOISE] + offset, storage)
                    drawn = advanced(normals, r * pitch)
                    if task[DRAWS] and task[NOISE]:
                        _copy(drawn, 0, noise, 0, columns, storage)
                    if task[X]:
                        x, out = (
                            pointer(task[X] + offset, storage),
                            pointer(task[OUT] + offset, storage),
                        )
                        at = 2 * (row + r) * task[PER_ROW]
                        if task[DRAWS]:
                            _mix(scales[at], x, scales[at + 1], drawn, out, columns, storage)
                        else:
                            _mix(scales[at], x, scales[at + 1], noise, out, columns, storage)

    return entry_point(kernel)


@functools.cache
def _chain_kernel(dtype: torch.dtype) -> Any:
    storage = STORAGE[dtype]
    real = STORAGE[torch.promote_types(dtype, torch.float32)]

    def kernel(task: Any) -> None:
        counters, normals = stack_array(TILE, uint32), stack_array(TILE, float32)
        scratch = counters, stack_array(TILE, uint32), normals
        # Two buffers in turn: a loop that may write over its input is not vectorised.
        held, spare = stack_array(TILE, real), stack_array(TILE, real)
        x, out = pointer(task[X], storage), pointer(task[OUT], storage)
        scales, stops = pointer(task[SCALES], real), pointer(task[STOPS], int64)
        tiling = _tiling(task)
        while True:
            number = claim(task)
            if number >= tiling[0]:
                return
            row, rows, column, columns, pitch = tile = _tile(task, tiling, number)
            _set_counters(task, tile, counters)
            for r in range(rows):
                _copy(x, (row + r) * task[WIDTH] + column, held, r * pitch, columns, real)
            t = 0
            for stop in range(task[NUM_STOPS]):
                while t < stops[2 * stop]:
                    t += 1
                    _draw(task, tile, t, scratch)
                    a, sigma = scales[2 * t - 2], scales[2 * t - 1]
                    _mix(a, held, sigma, normals, spare, rows * pitch, real)
                    held, spare = spare, held
                for r in range(rows):
                    at = (stops[2 * stop + 1] * task[ROWS] + row + r) * task[WIDTH] + column
                    _copy(held, r * pitch, out, at, columns, storage)

    return entry_point(kernel)


def _task(like: Tensor, where: Address | None) -> Any:
    task = _Task()
    task[ROWS] = rows = like.shape[0]
    task[WIDTH] = like.numel() // rows
    if where is not None:
        seed, task[FIRST_INDEX], step, task[PURPOSE] = where
        task[DRAWS], task[SEED] = 1, int(fresh_seed(_CPU)) if seed is None else seed
        if isinstance(step, int):
            task[STEP] = step
        else:
            task[STEPS] = step.data_ptr()
    return task


def mix(
    x: Tensor | None,
    scales: Tensor | None,
    noise: Tensor | None,
    where: Address | None,
    out: Tensor,
) -> None:
    """out = a x + sigma eps. With `where`, eps is drawn, and stored in `noise` if that is given."""
    task = _task(out, where)
    if x is not None and scales is not None:
        task[X], task[OUT] = x.data_ptr(), out.data_ptr()
        task[SCALES], task[PER_ROW] = scales.data_ptr(), scales.shape[0] > 1
    if noise is not None:
        task[NOISE] = noise.data_ptr()
    run_on_threads(_mix_kernel(out.dtype), task, out.numel() // (4 if where is None else 1))


def chain(x: Tensor, scales: Tensor, stops: Tensor, where: Address, out: Tensor) -> None:
    """Take every step up to the last stop. Each row of `stops` is a timestep and its frame."""
    task = _task(x, where)
    task[X], task[OUT], task[SCALES] = x.data_ptr(), out.data_ptr(), scales.data_ptr()
    task[STOPS], task[NUM_STOPS] = stops.data_ptr(), len(stops)
    run_on_threads(_chain_kernel(x.dtype), task, x.numel() * int(stops[-1, 0] + 1))
