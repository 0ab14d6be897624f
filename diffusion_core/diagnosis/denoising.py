"""The best denoiser that scales each coefficient, to check a prediction on noised images."""

import torch
from torch import Tensor

from ..schedules import Schedule
from .spectrum import Spectrum
from .transform import dct


def measured_error(
    spectrum: Spectrum, schedule: Schedule, x0: Tensor, x_t: Tensor, t: int
) -> Tensor:
    """[B]: the squared error per value with which that denoiser recovers each x_0 from x_t."""
    a, sigma = float(schedule.signal_scale[t]), float(schedule.noise_scale[t])
    gain = (a * spectrum.power / (a**2 * spectrum.power + sigma**2)).nan_to_num(0)
    bias = spectrum.mean * (1 - a * gain)
    guess = torch.addcmul(bias.float().to(x_t.device), gain.float().to(x_t.device), dct(x_t))
    return (dct(guess, inverse=True) - x0).square().mean((1, 2, 3))
