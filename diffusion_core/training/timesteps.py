"""How training picks timesteps.

A sampler cuts the standard normal into T intervals, and an image's t is the interval into which
its draw falls. So timesteps come from the same stream as the noise, on any device.
"""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.special import ndtr, ndtri

from ..arguments import number
from ..schedules import Schedule


class Sampler(Protocol):
    """A hashable function that gives the T - 1 rising cuts between the steps."""

    def __call__(self, schedule: Schedule) -> Tensor: ...


@dataclass(frozen=True)
class Uniform:
    """Every step is equally likely."""

    def __call__(self, schedule: Schedule) -> Tensor:
        cuts: Tensor = ndtri(_fractions(schedule))
        return cuts


@dataclass(frozen=True)
class Stratified(Uniform):
    """Kingma et al. 2021: a batch's timesteps are evenly spaced, from one random start.

    `batch_size` is the whole batch's, when each rank draws a part of it.
    """

    batch_size: int | None = None


@dataclass(frozen=True)
class LogitNormal:
    """Esser et al. 2024: logit(u) is normal, and t is u T rounded up."""

    mean: float = 0.0
    std: float = 1.0

    def __call__(self, schedule: Schedule) -> Tensor:
        return _standardised(_fractions(schedule).logit(), self.mean, self.std)


@dataclass(frozen=True)
class LogNormal:
    """Karras et al. 2022: ln sigma is normal, with sigma = SNR^(-1/2); t is the nearest step."""

    mean: float = -1.2
    std: float = 1.2

    def __call__(self, schedule: Schedule) -> Tensor:
        log_sigma = -schedule.log_snr[1:] / 2
        middles = (log_sigma[:-1] + log_sigma[1:]) / 2
        # Nothing is nearest to an infinite sigma, so that step takes the tail.
        cuts = torch.where(middles.isfinite(), middles, log_sigma[:-1])
        return _standardised(cuts, self.mean, self.std)


SAMPLERS: dict[str, type[Sampler]] = {
    "uniform": Uniform,
    "stratified": Stratified,
    "logit_normal": LogitNormal,
    "log_normal": LogNormal,
}


def cuts(schedule: Schedule, sampler: Sampler) -> Tensor:
    return sampler(schedule)


def probabilities(schedule: Schedule, sampler: Sampler) -> Tensor:
    """[T]: the chance of each t in 1..T."""
    return pad(pad(ndtr(sampler(schedule)), (1, 0)), (0, 1), value=1).diff()


def _fractions(schedule: Schedule) -> Tensor:
    count = schedule.num_steps
    return torch.arange(1, count, dtype=torch.float64, device="cpu") / count


def _standardised(values: Tensor, mean: float, std: float) -> Tensor:
    return (values - number("mean", mean)) / number("std", std, 0)
