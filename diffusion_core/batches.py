"""Checks a batch and its timesteps, and looks up each image's row of a table."""

import torch
from torch import Tensor

from .arguments import integer
from .noise.dispatch import FLOATS

_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
Timestep = int | Tensor


def check_batch(name: str, x: Tensor) -> None:
    if not isinstance(x, Tensor):
        raise TypeError(f"{name}: expected a torch.Tensor, got {type(x).__name__}.")
    if x.dtype not in FLOATS:
        raise TypeError(
            f"{name}: got {x.dtype}, but noise needs float16, bfloat16, float32 or float64. "
            "Scale 8-bit images to [-1, 1] first: x.float() / 127.5 - 1."
        )
    if not x.ndim:
        raise ValueError(f"{name}: got a scalar. Give a batch [B, ...].")


def check_alike(name: str, other: Tensor, x: Tensor) -> None:
    check_batch(name, other)
    if other.shape != x.shape or other.device != x.device:
        raise ValueError(
            f"{name}: has shape {list(other.shape)} on {other.device}. It must match the batch, "
            f"{list(x.shape)} on {x.device}."
        )


def check_timestep(name: str, t: Timestep, x: Tensor, low: int, high: int) -> Timestep:
    """An int, or int64 [B] on x's device. On CUDA, `rows` is what checks the range."""
    if not isinstance(t, Tensor):
        return integer(name, t, low, high)
    if t.dtype not in _INTEGERS:
        raise TypeError(f"{name}: expected an int or an integer tensor, got {t.dtype}.")
    if t.shape != x.shape[:1]:
        raise ValueError(
            f"{name}: has shape {list(t.shape)}. Give an int, or one timestep for each image, "
            f"[{x.shape[0]}]."
        )
    t = t.long()
    if torch.compiler.is_compiling():
        require(((t >= low) & (t <= high)).all(), f"{name}: use values from {low} to {high}.")
    elif not (t.is_cuda or t.is_meta) and t.shape[0]:
        values = t.tolist() if t.shape[0] <= 64 else [int(end) for end in t.aminmax()]
        integer(name, min(values), low, high)
        integer(name, max(values), low, high)
    return t.contiguous() if t.device == x.device else t.to(x.device, non_blocking=x.is_cuda)


def require(condition: Tensor | bool, message: str) -> None:
    """Raise ValueError unless the condition holds. CUDA checks it without making the host wait."""
    if isinstance(condition, Tensor) and (
        condition.is_cuda or condition.is_meta or torch.compiler.is_compiling()
    ):
        torch._assert_async(condition, message)
    elif not condition:
        raise ValueError(message)


def rows(table: Tensor, t: Timestep, first: int = 0) -> Tensor:
    """The rows for t, of a table that starts at t = `first`: [1, ...] for an int, else [B, ...]."""
    if isinstance(t, Tensor):
        # Unlike indexing, index_select refuses a negative index, on the device.
        return table.index_select(0, t - first if first else t)
    return table[t - first : t - first + 1]


def per_image(values: Tensor, x: Tensor) -> Tensor:
    """One value or B of them, as [B, 1, ...] that broadcasts against x."""
    return values.expand(x.shape[0]).reshape(x.shape[0], *[1] * (x.ndim - 1)).contiguous()
