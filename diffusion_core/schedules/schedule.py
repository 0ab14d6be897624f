"""A schedule: one table of log SNR, and a rule that splits an SNR into signal and noise."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from ..arguments import choice, integer, number

MAX_STEPS = 2_000_000
PRESERVING, EXPLODING, FLOW = "preserving", "exploding", "flow"

# log SNR -> (ln signal_scale, ln noise_scale)
_SCALINGS: dict[str, Callable[[Tensor], tuple[Tensor, Tensor]]] = {
    PRESERVING: lambda log_snr: (logsigmoid(log_snr) / 2, logsigmoid(-log_snr) / 2),
    EXPLODING: lambda log_snr: (torch.zeros_like(log_snr), -log_snr / 2),
    FLOW: lambda log_snr: (logsigmoid(log_snr / 2), logsigmoid(-log_snr / 2)),
}


class Schedule:
    """The noise levels of x_t = signal_scale[t] x_0 + noise_scale[t] eps, for t = 0..T.

    Tables are float64 on the CPU. Each read returns a new tensor, so a schedule never changes.
    """

    def __init__(self, log_snr: Tensor | ArrayLike, scaling: str = PRESERVING) -> None:
        """Take the log SNR of steps 1..T. It must fall, and only the last may be -inf."""
        self._scaling = choice("scaling", scaling, _SCALINGS)
        steps = _column("log_snr", log_snr)
        self._log_snr = pad(steps, (1, 0), value=math.inf)
        _require(
            "log_snr",
            steps,
            steps < self._log_snr[:-1],
            "It must be finite and fall at every step; only the last may be -inf.",
        )
        if scaling == EXPLODING and steps[-1] == -math.inf:
            raise ValueError(
                "An exploding schedule cannot have zero terminal SNR: its noise would be "
                "infinite. Raise sigma_max instead."
            )
        self._source_timesteps: Tensor | None = None

    @classmethod
    def from_log_snr(cls, log_snr: Tensor | ArrayLike, scaling: str = PRESERVING) -> Schedule:
        """The schedule with this log SNR at steps 1..T."""
        return cls(log_snr, scaling)

    @classmethod
    def from_log_alpha_bar(cls, log_alpha_bar: Tensor, scaling: str = PRESERVING) -> Schedule:
        """The schedule with this ln alpha_bar at steps 1..T."""
        return cls(log_alpha_bar - _log1mexp(log_alpha_bar), scaling)

    @classmethod
    def from_betas(cls, betas: Tensor | ArrayLike, scaling: str = PRESERVING) -> Schedule:
        """The schedule with alpha_bar_t = (1 - beta_1) ... (1 - beta_t)."""
        values = _column("betas", betas)
        valid = (values > 0) & (values < 1)
        valid[-1] |= values[-1] == 1
        _require("betas", values, valid, "Each must be above 0 and below 1; the last may be 1.")
        return cls.from_log_alpha_bar(torch.log1p(-values).cumsum(0), scaling)

    @staticmethod
    def from_diffusers(
        config_or_path: Mapping[str, Any] | str | PathLike[str], *, mu: float | None = None
    ) -> Schedule:
        """The training schedule of a diffusers config, `scheduler_config.json` or model folder."""
        from .diffusers_import import from_diffusers

        return from_diffusers(config_or_path, mu=mu)

    def to_diffusers(self, prediction_type: str | None = None) -> dict[str, Any]:
        """A config from which diffusers builds this schedule."""
        from .diffusers_export import to_diffusers

        return to_diffusers(self, prediction_type)

    @property
    def num_steps(self) -> int:
        return len(self._log_snr) - 1

    @property
    def scaling(self) -> str:
        """One of "preserving", "exploding" and "flow"."""
        return self._scaling

    @property
    def log_snr(self) -> Tensor:
        """[T + 1]; +inf at t = 0."""
        return self._log_snr.clone()

    @property
    def snr(self) -> Tensor:
        """[T + 1]: (signal_scale / noise_scale)^2."""
        return self._log_snr.exp()

    @property
    def alpha_bar(self) -> Tensor:
        """[T + 1]: SNR / (1 + SNR), under every scaling."""
        return logsigmoid(self._log_snr).exp()

    @property
    def log_scales(self) -> tuple[Tensor, Tensor]:
        """ln signal_scale and ln noise_scale, which stay finite where the scales underflow."""
        return _SCALINGS[self._scaling](self._log_snr)

    @property
    def signal_scale(self) -> Tensor:
        """[T + 1]: what multiplies the image."""
        return self.log_scales[0].exp()

    @property
    def noise_scale(self) -> Tensor:
        """[T + 1]: what multiplies the noise."""
        return self.log_scales[1].exp()

    @property
    def alphas(self) -> Tensor:
        """[T]: alpha_bar_t / alpha_bar_{t-1}; step t is index t - 1."""
        return logsigmoid(self._log_snr).diff().exp()

    @property
    def betas(self) -> Tensor:
        """[T]: 1 - alphas; step t is index t - 1."""
        return -logsigmoid(self._log_snr).diff().expm1()

    @property
    def has_zero_terminal_snr(self) -> bool:
        return bool(self._log_snr[-1] == -math.inf)

    @property
    def source_timesteps(self) -> Tensor:
        """[T + 1], indexed by t: the step that each t was before any respacing."""
        if self._source_timesteps is None:
            return torch.arange(self.num_steps + 1, device="cpu")
        return self._source_timesteps.clone()

    def timestep_at(self, snr: float) -> int:
        """The first t whose SNR is at most `snr`."""
        if snr == math.inf:
            return 0
        reached = self.snr <= number("snr", snr) if snr else self._log_snr == -math.inf
        if not reached.any():
            raise ValueError(f"snr: the schedule ends at SNR {self.snr[-1]:.4g}, above {snr:g}.")
        return int(reached.nonzero()[0])

    def shifted(self, log_snr_shift: float) -> Schedule:
        """Add to every log SNR. A negative shift gives more noise at each step."""
        shift = number("log_snr_shift", log_snr_shift, -100, 100)
        return self._with(self._log_snr[1:] + shift, self._source_timesteps)

    def with_zero_terminal_snr(self) -> Schedule:
        """Stretch r = sqrt(alpha_bar) to end at 0: r_t <- r_1 (r_t - r_T) / (r_1 - r_T)."""
        if self.has_zero_terminal_snr:
            return self
        if self.num_steps == 1:
            raise ValueError("zero_terminal_snr keeps step 1 as it is, so it needs two steps.")
        log_root = logsigmoid(self._log_snr[1:]) / 2
        first, last = log_root[0], log_root[-1]
        lost = (log_root - first).expm1() / (last - first).expm1()
        # Two forms of one value: the first is exact near t = 1, the second near t = T.
        early = first + torch.log1p(-lost)
        late = log_root + _log1mexp(last - log_root) - _log1mexp(last - first)
        stretched = Schedule.from_log_alpha_bar(2 * torch.where(lost < 0.5, early, late))
        return self._with(stretched.log_snr[1:], self._source_timesteps)

    def respaced(self, num_steps: int, spacing: str = "trailing") -> Schedule:
        """Keep `num_steps` of the steps, each with its log SNR.

        Of 1,000 steps and 10, "trailing" keeps 100, 200 ... 1000, "linspace" 1, 112 ... 1000,
        and "leading" 1, 101 ... 901.
        """
        total, count = self.num_steps, integer("respace", num_steps, 1, self.num_steps)
        index = torch.arange(count, dtype=torch.float64, device="cpu")
        spacings = {
            "trailing": (index + 1) * total / count,
            "linspace": 1 + index * (total - 1) / max(count - 1, 1),
            "leading": 1 + index * (total // count),
        }
        kept = spacings[choice("spacing", spacing, spacings)].round().long()
        return self._with(self._log_snr[kept], pad(self.source_timesteps[kept], (1, 0)))

    def _with(self, log_snr: Tensor, source_timesteps: Tensor | None) -> Schedule:
        schedule = Schedule(log_snr, self._scaling)
        schedule._source_timesteps = source_timesteps
        return schedule

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Schedule)
            and self._scaling == other._scaling
            and torch.equal(self._log_snr, other._log_snr)
        )

    def __hash__(self) -> int:
        return hash((self._scaling, self.num_steps, float(self._log_snr[-1])))

    def __repr__(self) -> str:
        span = f"{self._log_snr[1]:.4g} to {self._log_snr[-1]:.4g}"
        return f"<Schedule: {self.num_steps} steps, {self._scaling}, log SNR {span}>"


def _log1mexp(x: Tensor) -> Tensor:
    """ln(1 - e^x) for x <= 0."""
    return torch.where(x > -math.log(2), (-x.expm1()).log(), torch.log1p(-x.exp()))


def _column(name: str, values: Tensor | ArrayLike | Sequence[float]) -> Tensor:
    try:
        column = torch.as_tensor(values, device="cpu", dtype=torch.float64).detach()
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name}: expected a list of numbers ({error}).") from error
    if column.ndim != 1 or not 1 <= len(column) <= MAX_STEPS:
        raise ValueError(
            f"{name}: got shape {list(column.shape)}. Give one number per step, "
            f"for 1 to {MAX_STEPS:,} steps."
        )
    return column


def _require(name: str, values: Tensor, valid: Tensor, rule: str) -> None:
    if not valid.all():
        index = int((~valid).nonzero()[0])
        raise ValueError(f"{name}: step {index + 1} has {values[index]:.6g}. {rule}")
