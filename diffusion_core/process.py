"""The forward process: its marginals, steps, jumps, posterior and trajectories."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import coefficients
from .arguments import choice, integer
from .batches import Timestep, check_alike, check_batch, check_timestep, per_image, require, rows
from .noise.addresses import Address, address
from .noise.dispatch import chain, is_differentiated, mix
from .schedules import FAMILIES, Schedule


class Gaussian(NamedTuple):
    """`mean` has the batch's shape. `variance` is [B, 1, ...] and at least float32."""

    mean: Tensor
    variance: Tensor


class ForwardDiffuser:
    """Adds noise to batches [B, ...] under one schedule.

    A timestep is an int, or an integer tensor [B]; t = 0 is the clean image. Results have the
    shape, dtype and device of the batch. Without `seed`, noise follows `torch.manual_seed`. With
    it, image i's noise depends only on (seed, first_index + i, step).
    """

    def __init__(
        self,
        num_steps: int | None = None,
        schedule: str | Schedule = "cosine",
        device: torch.device | str = "cpu",
    ) -> None:
        """`schedule` is a family's name or a Schedule. `device` holds `betas` and its like."""
        if isinstance(num_steps, Schedule):
            raise TypeError("num_steps: got a Schedule. Write ForwardDiffuser(schedule=...).")
        if not isinstance(schedule, (str, Schedule)):
            raise TypeError(
                f"schedule: expected a name or a Schedule, got {type(schedule).__name__}. Make one "
                "with Schedule.from_betas or Schedule.from_diffusers."
            )
        if isinstance(schedule, str):
            family = FAMILIES[choice("schedule", schedule, FAMILIES)]
            schedule = family() if num_steps is None else family(num_steps)
        elif num_steps not in (None, schedule.num_steps):
            raise ValueError(
                f"num_steps: {num_steps} contradicts the schedule's {schedule.num_steps} steps."
            )
        self._schedule, self._num_steps = schedule, schedule.num_steps
        self.device = torch.device(device)
        self._tables = coefficients.Tables(schedule)

    @property
    def schedule(self) -> Schedule:
        return self._schedule

    @property
    def num_steps(self) -> int:
        return self._num_steps

    @property
    def betas(self) -> Tensor:
        """[T]; step t is index t - 1."""
        return self._on_device(Schedule.betas)

    @property
    def alphas(self) -> Tensor:
        """[T]; step t is index t - 1."""
        return self._on_device(Schedule.alphas)

    @property
    def alpha_bar(self) -> Tensor:
        """[T + 1], indexed by t."""
        return self._on_device(Schedule.alpha_bar)

    @property
    def sqrt_alpha_bar(self) -> Tensor:
        """[T + 1]. It multiplies the image only under variance-preserving scaling."""
        return self.table(self.device, torch.float64, coefficients.unit_marginal)[:, 0].clone()

    @property
    def sqrt_one_minus_alpha_bar(self) -> Tensor:
        """[T + 1]. It multiplies the noise only under variance-preserving scaling."""
        return self.table(self.device, torch.float64, coefficients.unit_marginal)[:, 1].clone()

    def q_sample(
        self,
        x0: Tensor,
        t: Timestep,
        noise: Tensor | None = None,
        *,
        seed: int | None = None,
        first_index: int = 0,
    ) -> Tensor:
        """x_t = a_t x_0 + sigma_t eps, for t in 0..T. A seed gives the same eps at every t."""
        scales, _ = self._lookup(coefficients.marginal, "x0", x0, t, 0)
        return mix(x0, scales, _noise(x0, noise, seed, first_index, 0))

    def q_step(
        self,
        x_prev: Tensor,
        t: Timestep,
        noise: Tensor | None = None,
        *,
        seed: int | None = None,
        first_index: int = 0,
    ) -> Tensor:
        """One Markov step from t - 1 to t, for t in 1..T. A seed gives each t its own noise."""
        scales, t = self._lookup(coefficients.step, "x_prev", x_prev, t, 1)
        return mix(x_prev, scales, _noise(x_prev, noise, seed, first_index, t))

    def q_jump(
        self,
        x_s: Tensor,
        s: Timestep,
        t: Timestep,
        noise: Tensor | None = None,
        *,
        seed: int | None = None,
        first_index: int = 0,
    ) -> Tensor:
        """A draw from q(x_t | x_s), for 0 <= s <= t <= T. A seed gives each t its own noise."""
        check_batch("x_s", x_s)
        s = check_timestep("s", s, x_s, 0, self._num_steps)
        t = check_timestep("t", t, x_s, 0, self._num_steps)
        ordered = s <= t
        require(
            ordered.all() if isinstance(ordered, Tensor) else ordered,
            "s: must be at most t, since the process only runs forward.",
        )
        # The difference of two levels needs float64, which MPS lacks.
        home = torch.device("cpu") if x_s.is_mps else x_s.device
        levels = self.table(home, torch.float64, coefficients.log_levels)
        start, end = (rows(levels, u.to(home) if isinstance(u, Tensor) else u) for u in (s, t))
        scales = coefficients.jump(start, end).to(coefficients.working(x_s.dtype)).to(x_s.device)
        return mix(x_s, scales, _noise(x_s, noise, seed, first_index, t))

    def q_marginal(self, x0: Tensor, t: Timestep) -> Gaussian:
        """q(x_t | x_0): mean a_t x_0 and variance sigma_t^2, for t in 0..T."""
        signal, noise = self._lookup(coefficients.marginal, "x0", x0, t, 0)[0].unbind(1)
        return Gaussian((per_image(signal, x0) * x0).to(x0.dtype), per_image(noise**2, x0))

    def q_posterior(self, x_t: Tensor, x0: Tensor, t: Timestep) -> Gaussian:
        """q(x_{t-1} | x_t, x_0), for t in 1..T."""
        found, _ = self._lookup(coefficients.posterior, "x_t", x_t, t, 1)
        check_alike("x0", x0, x_t)
        mean = mix(x_t, found[:, :2].contiguous(), x0)
        return Gaussian(mean, per_image(found[:, 2].clone(), x_t))

    def trajectory(
        self,
        x0: Tensor,
        timesteps: Iterable[int] | Tensor,
        *,
        seed: int | None = None,
        first_index: int = 0,
    ) -> Tensor:
        """[len(timesteps), B, ...]: frames of one chain that draws fresh noise at every step."""
        check_batch("x0", x0)
        listed = timesteps.tolist() if isinstance(timesteps, Tensor) else timesteps
        if not isinstance(listed, Iterable):
            raise TypeError(f"timesteps: expected a list of whole numbers, got {timesteps!r}.")
        stops = [integer("timesteps", t, 0, self._num_steps) for t in listed]
        steps = self.table(x0.device, x0.dtype, coefficients.step)
        frames = chain(x0.detach(), steps, stops, address(seed, first_index, x0.shape[0]))
        # A frame is a_t x_0 plus noise, so this zero carries its whole derivative.
        if is_differentiated(x0):
            signal = self.table(x0.device, x0.dtype, coefficients.marginal)[stops, 0]
            frames = frames + (signal.view(-1, *[1] * x0.ndim) * (x0 - x0.detach())).to(x0.dtype)
        return frames

    def table(
        self, device: torch.device, dtype: torch.dtype, build: Callable[..., Tensor], *options: Any
    ) -> Tensor:
        """The cached table `build(schedule, *options)` for data of this dtype. Do not modify it."""
        precision = coefficients.widest(device) if dtype == torch.float64 else torch.float32
        return self._tables.get(device, precision, build, *options)

    def _lookup(
        self, build: Callable[..., Tensor], name: str, x: Tensor, t: Timestep, first: int
    ) -> tuple[Tensor, Timestep]:
        check_batch(name, x)
        t = check_timestep("t", t, x, first, self._num_steps)
        return rows(self.table(x.device, x.dtype, build), t, first), t

    def _on_device(self, column: Any) -> Tensor:
        return self.table(self.device, torch.float64, column.fget).clone()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (None, self._schedule, self.device)

    def __repr__(self) -> str:
        return f"ForwardDiffuser(schedule={self._schedule!r}, device='{self.device}')"


def _noise(
    x: Tensor, noise: Tensor | None, seed: int | None, first_index: int, step: Timestep
) -> Tensor | Address:
    if noise is None:
        return address(seed, first_index, x.shape[0], step)
    if seed is not None:
        raise ValueError("noise and seed were both given. Pass the noise, or a seed to draw it.")
    check_alike("noise", noise, x)
    return noise
