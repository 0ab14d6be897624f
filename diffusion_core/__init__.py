"""The forward (noising) process of diffusion models: tensors in, tensors out."""

from . import data, diagnosis, schedules, training
from .data import load_image, to_display
from .noise import gaussian_noise
from .process import ForwardDiffuser, Gaussian
from .schedules import Schedule
from .training import training_batch

__version__ = "0.1.0"
__all__ = [
    "ForwardDiffuser", "Gaussian", "Schedule", "data", "diagnosis", "gaussian_noise", "load_image",
    "schedules", "to_display", "training", "training_batch",
]  # fmt: skip
