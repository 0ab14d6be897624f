"""A dataset's spectrum: the variance, across its images, of each DCT coefficient."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import torch
from torch import Tensor

from .transform import frequencies

LAYOUT_BAND = 8  # The level is taken over frequencies 1 to this.
Z_95 = NormalDist().inv_cdf(0.975)


class Estimate(NamedTuple):
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Spectrum:
    """What one pass learns of a dataset at one size. Tensors are on the CPU."""

    count: int
    mean: Tensor  # float64 [C, H, W], of each coefficient.
    power: Tensor  # float64 [C, H, W]: P, the variance of each coefficient.
    corners: Tensor  # The lowest coefficients of a bounded sample of images, for the intervals.
    examples: Tensor  # A few of the images, evenly spaced through the pass.
    extremes: Tensor  # The darkest image and the brightest.
    holds_pixels: bool

    @property
    def size(self) -> int:
        """The short side."""
        return min(self.power.shape[1:])

    @cached_property
    def radial(self) -> Tensor:
        """P(k): the mean of P[0, u, v] over the ring of frequency k."""
        rings = frequencies(*self.power.shape[1:]).flatten()
        return rings.bincount(self.power[0].flatten()) / rings.bincount()

    @cached_property
    def strongest(self) -> Estimate:
        """max P."""
        top = float(self.power.max())
        place = torch.unravel_index(self.power.argmax(), self.power.shape)
        error = math.sqrt(2 / (self.count - 1))  # Of ln P, for a Gaussian coefficient.
        if max(place[1:]) <= LAYOUT_BAND:
            error = max(error, self._error(self._squares[:, place[0], place[1], place[2]] / top))
        # The largest of many near-equal estimates is too large, so the lower end allows for them.
        rivals = int((self.power > top * math.exp(-2 * Z_95 * error)).sum())
        z = NormalDist().inv_cdf(1 - 0.025 / rivals)
        return Estimate(top, top * math.exp(-z * error), top * math.exp(Z_95 * error * (1 + error)))

    @cached_property
    def offset(self) -> Estimate:
        """The length of the channels' means, sqrt(H W sum of m_c^2)."""
        length = float(self.mean[:, 0, 0].norm())
        margin = Z_95 * math.sqrt(self.power[:, 0, 0].sum() / self.count)
        return Estimate(length, max(length - margin, 0), length + margin)

    @cached_property
    def level(self) -> Estimate | None:
        """The log SNR at which the layout goes, or None if the images have none that varies."""
        band = self.radial[1 : LAYOUT_BAND + 1]
        if min(self.power.shape[1:]) <= LAYOUT_BAND // 2 or len(band) < LAYOUT_BAND:
            return None
        if band.min() <= 1e-11 * self.power.max():
            return None
        weights = 1 / torch.arange(1, LAYOUT_BAND + 1, dtype=torch.float64)
        weights /= weights.sum()
        value = -float(weights @ band.log())
        # Each image's share in the level, to first order.
        rings = frequencies(*self.corners.shape[2:]).flatten()
        shares = sum(
            (
                weights[k - 1] / band[k - 1] * self._squares[:, 0].flatten(1)[:, rings == k].mean(1)
                for k in range(1, LAYOUT_BAND + 1)
            ),
            torch.zeros(len(self.corners)),
        )
        # Few images understate their own spread, so it is at least that of Gaussian coefficients.
        members = rings.bincount()[1 : LAYOUT_BAND + 1]
        gaussian = math.sqrt(2 * (weights**2 / members).sum() / (self.count - 1))
        margin = Z_95 * max(self._error(shares), gaussian)
        return Estimate(value, value - margin, value + margin)

    def cutoffs(self, snr: Tensor) -> Tensor:
        """For each SNR, the highest k with SNR P(k) >= 1, or -1 if there is none."""
        reach = self.radial.flip(0).cummax(0).values  # Rising, from the highest k down.
        return len(reach) - 1 - torch.searchsorted(reach, 1 / snr)

    def denoising_error(self, snr: float) -> float:
        """The squared error per value of the best denoiser that scales each coefficient."""
        return float((self.power / (1 + snr * self.power)).mean()) if snr < math.inf else 0.0

    @cached_property
    def _squares(self) -> Tensor:
        return (self.corners - self.mean[:, : LAYOUT_BAND + 1, : LAYOUT_BAND + 1]) ** 2

    def _error(self, shares: Tensor) -> float:
        return float(shares.std()) / math.sqrt(self.count)
