"""The draw and the chain as torch operators, which `torch.compile` can hold in its graph."""

from collections.abc import Callable

import torch
from torch import Tensor

from .addresses import Address
from .dispatch import chain, draw_eagerly


def _draw(
    shape: list[int], seed: int, seed_at: Tensor | None, first_index: int, step: int,
    steps: Tensor | None, purpose: int, device: torch.device, dtype: torch.dtype,
) -> Tensor:  # fmt: skip
    key = seed if seed_at is None else int(seed_at)
    where = Address(key, first_index, step if steps is None else steps.contiguous(), purpose)
    return draw_eagerly(shape, where, device, dtype)


def _chain(
    x: Tensor,
    scales: Tensor,
    timesteps: list[int],
    seed: int,
    seed_at: Tensor | None,
    first_index: int,
) -> Tensor:
    where = Address(seed if seed_at is None else int(seed_at), first_index)
    return chain(x, scales.contiguous(), timesteps, where).contiguous()


def _register(name: str, function: Callable[..., Tensor], fake: Callable[..., Tensor]) -> None:
    """`torch.library.custom_op` would import the whole compiler on its first call."""
    name = f"diffusion_core::{name}"
    torch.library.define(name, torch.library.infer_schema(function, mutates_args=()))
    torch.library.impl(name, "default", function)
    torch.library.register_fake(name, fake)


_register("draw", _draw, lambda shape, *rest: torch.empty(shape, device=rest[-2], dtype=rest[-1]))
_register("chain", _chain, lambda x, _, timesteps, *rest: x.new_empty((len(timesteps), *x.shape)))
