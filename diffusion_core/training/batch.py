"""One call that turns clean images into everything a training step needs."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.special import ndtr

from ..arguments import choice, integer, number
from ..batches import check_batch, rows
from ..coefficients import marginal, widest, working
from ..noise.addresses import WORD, Address, Purpose, address
from ..noise.dispatch import draw, mix
from ..process import ForwardDiffuser
from .targets import TARGETS, recipe
from .timesteps import SAMPLERS, Sampler, Stratified, cuts
from .weightings import WEIGHTINGS, Weighting, weights

Rule = TypeVar("Rule", Sampler, Weighting)


class TrainingBatch(NamedTuple):
    """`t` is int64 [B], in 1..T. `weight` [B] multiplies each image's mean squared error."""

    x_t: Tensor
    t: Tensor
    index: Tensor  # type: ignore[assignment]  # t - 1, as diffusers counts.
    noise: Tensor
    target: Tensor
    weight: Tensor


def training_batch(
    diffuser: ForwardDiffuser,
    x0: Tensor,
    *,
    target: str = "noise",
    timesteps: str | Sampler = "uniform",
    weighting: str | Weighting = "uniform",
    noise_offset: float = 0.0,
    seed: int | None = None,
    iteration: int | None = None,
    first_index: int = 0,
) -> TrainingBatch:
    """Noise each image of x0 [B, ...] to a random timestep.

    `timesteps` and `weighting` take a name, or an object such as `MinSNR(gamma=3)`. `noise_offset`
    adds that much of one more draw to each image's channel. With `seed`, image i's draws depend
    only on (seed, iteration, first_index + i).
    """
    check_batch("x0", x0)
    choice("target", target, TARGETS)
    if (seed is None) != (iteration is None):
        raise ValueError(
            "seed and iteration go together: without an iteration, every batch would be the same."
        )
    step = 0 if iteration is None else integer("iteration", iteration, 0, WORD - 1)
    where = address(seed, first_index, x0.shape[0], step)
    sampler = _chosen("timesteps", timesteps, SAMPLERS)
    rule = _chosen("weighting", weighting, WEIGHTINGS)
    device, dtype = x0.device, x0.dtype

    index = _indices(diffuser, x0, sampler, where, first_index)
    t = index + 1
    weight = rows(diffuser.table(device, dtype, weights, rule, target), index)
    scales = rows(diffuser.table(device, dtype, marginal), t)

    noise_at = where._replace(purpose=Purpose.TRAINING_NOISE)
    if number("noise_offset", noise_offset):
        shape = [*x0.shape[:2], *[1] * (x0.ndim - 2)]
        offsets = draw(shape, where._replace(purpose=Purpose.TRAINING_OFFSETS), device, dtype)
        noise = draw(x0.shape, noise_at, device, dtype).add_(offsets, alpha=noise_offset)
        x_t = mix(x0, scales, noise)
    else:
        noise = torch.empty_like(x0, memory_format=torch.contiguous_format)
        x_t = mix(x0, scales, noise_at, kept=noise)

    if target in ("noise", "clean"):
        wanted = noise if target == "noise" else x0
    else:
        # A score is as large as 1/sigma, which half precision cannot hold.
        held = working(dtype) if target == "score" else dtype
        factors = rows(diffuser.table(device, dtype, recipe, target), index)
        wanted = mix(x0.to(held), factors, noise.to(held))
    return TrainingBatch(x_t, t, index, noise, wanted, weight)


def _chosen(name: str, value: str | Rule, kinds: Mapping[str, type[Rule]]) -> Rule:
    if isinstance(value, type):
        raise TypeError(f"{name}: got a class. Write {value.__name__}().")
    return value if callable(value) else kinds[choice(name, value, kinds)]()


def _indices(
    diffuser: ForwardDiffuser, x0: Tensor, sampler: Sampler, where: Address, first_index: int
) -> Tensor:
    count, device, num_steps = x0.shape[0], x0.device, diffuser.num_steps
    where = where._replace(purpose=Purpose.TRAINING_TIMESTEPS)
    if not isinstance(sampler, Stratified):
        edges = diffuser.table(device, torch.float32, cuts, sampler)
        return torch.bucketize(draw((count,), where, device, torch.float32), edges)
    if sampler.batch_size is None and first_index:
        raise ValueError("first_index: for part of a batch, pass Stratified(batch_size=...).")
    total = count if sampler.batch_size is None else sampler.batch_size
    integer("batch_size", total, first_index + count, WORD)
    start = ndtr(draw((1,), where._replace(first_index=0), device, widest(device)))
    place = torch.arange(first_index, first_index + count, device=device, dtype=start.dtype)
    index: Tensor = ((start + place / total) * num_steps).long() % num_steps
    return index
