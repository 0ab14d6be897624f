"""Where in the noise stream a draw lies."""

from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor

from ..arguments import integer

WORD = 2**32


class Purpose(IntEnum):
    """The counter's last word. It keeps draws for different jobs apart."""

    PROCESS = 0
    TRAINING_NOISE = 1
    TRAINING_TIMESTEPS = 2
    TRAINING_OFFSETS = 3


class Address(NamedTuple):
    """Row i of a draw is image `first_index + i` at `step`, which may differ by row.

    `seed` is held as a signed 64-bit number. None takes a new one from torch's generator.
    """

    seed: int | None
    first_index: int = 0
    step: int | Tensor = 0
    purpose: int = 0


def address(seed: int | None, first_index: int, rows: int, step: int | Tensor = 0) -> Address:
    """The address that a caller's arguments name, once checked."""
    first_index = integer("first_index", first_index, 0, WORD - rows)
    if seed is None:
        return Address(None)
    seed = integer("seed", seed, 0, 2**64 - 1)
    return Address(seed - 2**64 if seed >= 2**63 else seed, first_index, step)


def fresh_seed(device: torch.device) -> Tensor:
    """A seed from the device's own generator, which CUDA graphs and checkpointing both track."""
    return torch.empty((), dtype=torch.int64, device=device).random_()
