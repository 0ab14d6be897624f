"""Loss weights. Each is defined on one target's squared error, and converted to the chosen one."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import torch
from torch import Tensor

from ..arguments import number
from ..schedules import Schedule
from .targets import TINY, conversion, unbounded_as_infinite


class Weighting(Protocol):
    """A hashable function of the SNR that weighs the squared error of `target`."""

    @property
    def target(self) -> str | None: ...

    def __call__(self, snr: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class Unweighted:
    """1 on whichever target is chosen."""

    target: ClassVar[str | None] = None

    def __call__(self, snr: Tensor) -> Tensor:
        return torch.ones_like(snr)


@dataclass(frozen=True)
class MinSNR:
    """Hang et al. 2023: min(SNR, gamma) on the clean image, so min(1, gamma/SNR) on the noise."""

    gamma: float = 5.0
    target: ClassVar[str] = "noise"

    def __call__(self, snr: Tensor) -> Tensor:
        return (number("gamma", self.gamma, 0) / snr).clamp(max=1)


@dataclass(frozen=True)
class P2:
    """Choi et al. 2022: (k + SNR)^-gamma on the noise."""

    gamma: float = 1.0
    k: float = 1.0
    target: ClassVar[str] = "noise"

    def __call__(self, snr: Tensor) -> Tensor:
        return (number("k", self.k, 0) + snr).pow(-number("gamma", self.gamma))


@dataclass(frozen=True)
class Sigmoid:
    """Kingma and Gao 2023: sigmoid(bias - log SNR) on the noise."""

    bias: float = 2.0
    target: ClassVar[str] = "noise"

    def __call__(self, snr: Tensor) -> Tensor:
        return torch.sigmoid(number("bias", self.bias) - snr.log())


@dataclass(frozen=True)
class EDM:
    """Karras et al. 2022: SNR + 1/sigma_data^2 on the clean image."""

    sigma_data: float = 0.5
    target: ClassVar[str] = "clean"

    def __call__(self, snr: Tensor) -> Tensor:
        return snr + number("sigma_data", self.sigma_data, 0) ** -2


WEIGHTINGS: dict[str, type[Weighting]] = {
    "uniform": Unweighted, "min_snr": MinSNR, "p2": P2, "sigmoid": Sigmoid, "edm": EDM,
}  # fmt: skip


def weights(schedule: Schedule, weighting: Weighting, target: str) -> Tensor:
    """[T]: the weight of the target's squared error at t = 1..T."""
    snr = schedule.snr[1:].clamp(min=TINY**2)
    # With x_t fixed, an error in the target is a multiple of the error in any other.
    slope = conversion(schedule, target, weighting.target or target)[:, 1]
    table = unbounded_as_infinite(weighting(snr) * slope**2)
    infinite = ~table.float().isfinite()
    if infinite.any():
        raise ValueError(
            f"weighting: {weighting} is infinite for a {target} target at t = "
            f"{int(infinite.nonzero()[0]) + 1}, where the SNR is 0 or nearly. Choose another "
            "target, such as velocity."
        )
    return table.masked_fill(table < 1e-200, 0)
