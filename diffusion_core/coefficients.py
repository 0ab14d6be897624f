"""Every coefficient of the process, worked out in float64 from logarithms and cast last."""

import re
from collections.abc import Callable, Hashable
from dataclasses import fields, is_dataclass
from typing import Any

import torch
from torch import Tensor

from .schedules import Schedule


def log_levels(schedule: Schedule) -> Tensor:
    """[T + 1, 3]: log SNR, ln signal_scale and ln noise_scale."""
    return torch.stack([schedule.log_snr, *schedule.log_scales], 1)


def jump(start: Tensor, end: Tensor) -> Tensor:
    """[..., 2]: the mean's factor and the deviation of q(x_t | x_s), from rows of `log_levels`."""
    log_ratio, log_factor, _ = (end - start).unbind(-1)
    still = end[..., 0] == start[..., 0]  # s = t, where infinite levels would give NaN.
    deviation = (-log_ratio.expm1()).sqrt() * end[..., 2].exp()
    return torch.stack(
        [log_factor.exp().masked_fill(still, 1), deviation.masked_fill(still, 0)], -1
    )


def marginal(schedule: Schedule) -> Tensor:
    """[T + 1, 2]: the jump from 0 to each t."""
    levels = log_levels(schedule)
    return jump(levels[:1], levels)


def unit_marginal(schedule: Schedule) -> Tensor:
    """[T + 1, 2]: sqrt(alpha_bar) and sqrt(1 - alpha_bar), whatever the scaling."""
    return marginal(Schedule(schedule.log_snr[1:]))


def step(schedule: Schedule) -> Tensor:
    """[T, 2]: the jump from t - 1 to t."""
    levels = log_levels(schedule)
    return jump(levels[:-1], levels[1:])


def posterior(schedule: Schedule) -> Tensor:
    """[T, 3]: the factors of x_t and x_0 in the mean of q(x_{t-1} | x_t, x_0), and its variance."""
    levels = log_levels(schedule)
    log_ratio, log_signal_ratio, log_noise_ratio = levels.diff(dim=0).unbind(1)
    _, signal, noise = levels[:-1].exp().unbind(1)
    fresh = -log_ratio.expm1()
    noisy = (log_signal_ratio - 2 * log_noise_ratio).exp()
    return torch.stack([noisy, fresh * signal, fresh * noise**2], 1)


def widest(device: torch.device) -> torch.dtype:
    """float64, except on MPS, which has none."""
    return torch.float32 if device.type == "mps" else torch.float64


def working(dtype: torch.dtype) -> torch.dtype:
    """The precision in which data of this dtype is summed."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def _taken_apart(option: Any) -> Any:
    """A dataclass that traced code made would leave the compiler without its fields."""
    if not is_dataclass(option):
        return option
    return type(option), *(getattr(option, field.name) for field in fields(option))


class Tables:
    """A schedule's tables, each built once for each device and precision that asks for it."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._built: dict[Hashable, Tensor] = {}

    def get(
        self, device: torch.device, dtype: torch.dtype, build: Callable[..., Tensor], *options: Any
    ) -> Tensor:
        """`build(schedule, *options)`, on the device."""
        if torch.compiler.is_compiling():
            parts = tuple(map(_taken_apart, options))
            found: Tensor = getattr(self, self._publish(device, dtype, build, parts))
            return found
        return self._cached(device, dtype, build, options)

    def _cached(self, *key: Any) -> Tensor:
        table = self._built.get(key)
        if table is None:
            device, dtype, build, options = key
            # A table born in inference mode could not serve autograd later.
            with torch.inference_mode(False):
                table = build(self._schedule, *options).to(dtype).contiguous().to(device)
            self._built[key] = table
        return table

    def _publish(self, device: torch.device, dtype: torch.dtype, build: Any, parts: Any) -> str:
        """Build a table outside the compiled graph, which then reads it as an attribute."""
        options = tuple(x[0](*x[1:]) if isinstance(x, tuple) else x for x in parts)
        name = "table_" + re.sub(
            r"\W", lambda mark: f"_{ord(mark[0])}_", f"{device, dtype, build, options}"
        )
        setattr(self, name, self._cached(device, dtype, build, options))
        return name

    # What `torch.compiler.assume_constant_result` does, without importing the compiler.
    _publish._dynamo_marked_constant = True  # type: ignore[attr-defined]
