"""What a network can be asked to predict. Each target is p x_0 + q eps."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..arguments import choice
from ..batches import Timestep, check_alike, check_batch, check_timestep, require, rows
from ..coefficients import unit_marginal
from ..noise.dispatch import mix
from ..process import ForwardDiffuser
from ..schedules import Schedule

# A signal scale of 0 is replaced by TINY, so that a ratio takes its limit where it has one, and
# passes HUGE where it has none.
TINY, HUGE = 1e-150, 1e100

# (sqrt(alpha_bar), sqrt(1 - alpha_bar), noise_scale) -> (p, q)
TARGETS: dict[str, Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]] = {
    "noise": lambda cos, sin, sigma: (0 * sin, torch.ones_like(sin)),
    "clean": lambda cos, sin, sigma: (torch.ones_like(sin), 0 * sin),
    "velocity": lambda cos, sin, sigma: (-sin, cos),
    "flow": lambda cos, sin, sigma: (-torch.ones_like(sin), torch.ones_like(sin)),
    "score": lambda cos, sin, sigma: (0 * sin, -1 / sigma),
}


def recipe(schedule: Schedule, target: str) -> Tensor:
    """[T, 2]: the target's p and q at t = 1..T."""
    cos, sin = unit_marginal(schedule)[1:].unbind(1)
    return torch.stack(TARGETS[target](cos, sin, schedule.noise_scale[1:]), 1)


def conversion(schedule: Schedule, source: str, target: str) -> Tensor:
    """[T, 2]: the factors of x_t and of the source in the target, by way of (x_0, eps)."""
    process = torch.stack([schedule.signal_scale.clamp(min=TINY), schedule.noise_scale], 1)[1:]
    given, wanted = recipe(schedule, source), recipe(schedule, target)
    factors = torch.stack([_cross(wanted, given), _cross(process, wanted)], 1)
    return unbounded_as_infinite(factors / _cross(process, given)[:, None])


def convert(
    diffuser: ForwardDiffuser,
    prediction: Tensor,
    x_t: Tensor,
    t: Timestep,
    *,
    source: str,
    target: str,
) -> Tensor:
    """Turn a prediction of one target into a prediction of another, for t in 1..T."""
    options = choice("source", source, TARGETS), choice("target", target, TARGETS)
    check_batch("x_t", x_t)
    check_alike("prediction", prediction, x_t)
    t = check_timestep("t", t, x_t, 1, diffuser.num_steps)
    factors = rows(diffuser.table(x_t.device, x_t.dtype, conversion, *options), t, 1)
    require(
        factors.isfinite().all(),
        f"t: where the SNR is 0, a {source} prediction says nothing about the {target} target. "
        "Predict the velocity, the flow or the clean image there.",
    )
    return mix(x_t, factors, prediction)


def unbounded_as_infinite(values: Tensor) -> Tensor:
    return values.masked_fill(values.abs() > HUGE, torch.inf)


def _cross(first: Tensor, second: Tensor) -> Tensor:
    return first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]
