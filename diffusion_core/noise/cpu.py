"""The CPU kernels. They work on tiles small enough to stay in the first-level cache.

A batch is a matrix of one row per image. A tile is part of a long row or several short ones, so
the draw vectorises whatever the shape. A kernel takes one argument, a task of 64-bit integers,
because that is what a native thread can be handed.
"""

import ctypes
import functools
from typing import Any

import numpy as np
import torch
from numpy import float32, int64, uint32, uint64
from torch import Tensor

from .address import Address, fresh_seed
from .native import STORAGE, claim, entry_point, inlined, narrow, pointer, widen
from .philox import box_muller, philox
from .threads import run_on_threads

TILE = 1024
(
    NEXT, ROWS, WIDTH, X, OUT, SCALES, PER_ROW, SEED, FIRST_INDEX, STEP, STEPS, PURPOSE,
    NOISE, DRAWS, STOPS, NUM_STOPS,
) = range(16)  # fmt: skip
_Task = ctypes.c_int64 * 16
_CPU = torch.device("cpu")


@inlined
def _num_tiles(task: Any) -> Any:
    rows_per_tile = max(TILE // (task[WIDTH] + 3 & -4), 1)
    return -(-task[ROWS] // rows_per_tile) * -(-task[WIDTH] // TILE)


@inlined
def _tile(task: Any, number: int) -> Any:
    """The tile's first row, row count, first column, column count, and row pitch in scratch."""
    rows_per_tile = max(TILE // (task[WIDTH] + 3 & -4), 1)
    band, piece = divmod(number, -(-task[WIDTH] // TILE))
    row, column = band * rows_per_tile, piece * TILE
    columns = min(TILE, task[WIDTH] - column)
    return row, min(rows_per_tile, task[ROWS] - row), column, columns, columns + 3 & -4


@inlined
def _scratch() -> Any:
    return np.zeros((7, TILE // 4), uint32), np.empty(TILE, float32)


@inlined
def _set_counters(task: Any, tile: Any, words: Any) -> None:
    row, rows, column, _, pitch = tile
    blocks = pitch // 4
    for r in range(rows):
        step = pointer(task[STEPS], int64)[row + r] if task[STEPS] else task[STEP]
        index = task[FIRST_INDEX] + row + r
        for block in range(blocks):
            at = uint64(r * blocks + block)
            words[0, at], words[1, at], words[2, at] = column // 4 + block, step, index


@inlined
def _draw(task: Any, tile: Any, later: int, words: Any, normals: Any) -> None:
    """Fill `normals` with the tile's noise, `later` steps after its counters'."""
    key, purpose = uint64(task[SEED]), uint64(task[PURPOSE])
    blocks = (tile[1] * tile[4] // 4) + 15 & -16
    for j in range(blocks):
        block, step, index = uint64(words[0, j]), uint64(words[1, j] + later), uint64(words[2, j])
        words[3, j], words[4, j], words[5, j], words[6, j] = philox(
            key, block, step, index, purpose
        )
    for j in range(blocks):
        normals[4 * j], normals[4 * j + 1] = box_muller(words[3, j], words[4, j])
        normals[4 * j + 2], normals[4 * j + 3] = box_muller(words[5, j], words[6, j])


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
        words, normals = _scratch()
        scales, tiles = pointer(task[SCALES], real), _num_tiles(task)
        share = min(tiles // 8 + 1, 32)
        while True:
            first = claim(task) * share
            if first >= tiles:
                return
            for number in range(first, min(first + share, tiles)):
                row, rows, column, columns, pitch = tile = _tile(task, number)
                if task[DRAWS]:
                    _set_counters(task, tile, words)
                    _draw(task, tile, 0, words, normals)
                for r in range(rows):
                    offset = ((row + r) * task[WIDTH] + column) * size
                    noise = pointer(task[NOISE] + offset, storage)
                    drawn = pointer(normals.ctypes.data + r * pitch * 4, float32)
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
        words, normals = _scratch()
        state = np.zeros(TILE, real)
        x, out = pointer(task[X], storage), pointer(task[OUT], storage)
        scales, stops = pointer(task[SCALES], real), pointer(task[STOPS], int64)
        while True:
            number = claim(task)
            if number >= _num_tiles(task):
                return
            row, rows, column, columns, pitch = tile = _tile(task, number)
            _set_counters(task, tile, words)
            held, drawn = pointer(state.ctypes.data, real), pointer(normals.ctypes.data, float32)
            for r in range(rows):
                _copy(x, (row + r) * task[WIDTH] + column, held, r * pitch, columns, real)
            t = 0
            for stop in range(task[NUM_STOPS]):
                while t < stops[2 * stop]:
                    t += 1
                    _draw(task, tile, t, words, normals)
                    _mix(
                        scales[2 * t - 2], held, scales[2 * t - 1], drawn, held, rows * pitch, real
                    )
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
