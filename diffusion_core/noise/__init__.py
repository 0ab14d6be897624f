"""Seeded Gaussian noise that is the same on every device, at every batch size."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..arguments import integer
from . import operators as operators
from . import threads as threads  # Imported now, so that it sees every fork.
from .addresses import WORD, address
from .dispatch import FLOATS, draw


def gaussian_noise(
    shape: Sequence[int],
    seed: int,
    *,
    first_index: int = 0,
    step: int = 0,
    device: torch.device | str | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """Standard normal noise [B, ...]. Row i depends only on (seed, first_index + i, step)."""
    if not isinstance(shape, Sequence) or not shape:
        raise ValueError(f"shape: got {shape!r}. Give sizes [B, ...], with the batch first.")
    sizes = [integer("shape", size, 0, WORD) for size in shape]
    like = torch.empty(0, device=device, dtype=dtype)
    if like.dtype not in FLOATS:
        raise TypeError(f"dtype: got {dtype}. Use float16, bfloat16, float32 or float64.")
    where = address(seed, first_index, sizes[0], integer("step", step, 0, WORD - 1))
    return draw(sizes, where, like.device, like.dtype)
