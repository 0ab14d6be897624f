"""What a training loop needs: timesteps, targets and loss weights."""

from .batch import TrainingBatch, training_batch
from .targets import TARGETS, convert
from .timesteps import SAMPLERS, LogitNormal, LogNormal, Stratified, Uniform, probabilities
from .weightings import EDM, P2, WEIGHTINGS, MinSNR, Sigmoid, Unweighted, weights

__all__ = [
    "EDM", "P2", "SAMPLERS", "TARGETS", "WEIGHTINGS", "LogNormal", "LogitNormal", "MinSNR",
    "Sigmoid", "Stratified", "TrainingBatch", "Uniform", "Unweighted", "convert", "probabilities",
    "training_batch", "weights",
]  # fmt: skip
