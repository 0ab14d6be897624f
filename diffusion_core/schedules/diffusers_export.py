"""Writes a schedule as a diffusers scheduler config, or says why diffusers cannot hold it."""

import math
from typing import Any

import torch

from ..arguments import choice
from . import families
from .schedule import EXPLODING, FLOW, Schedule

# The most that diffusers' float32 tables may move signal_scale or noise_scale.
TOLERANCE = 1e-3


def to_diffusers(schedule: Schedule, prediction_type: str | None = None) -> dict[str, Any]:
    """A config for `from_config`, or to save as `scheduler_config.json`."""
    export = {FLOW: _flow, EXPLODING: _exploding}.get(schedule.scaling, _preserving)
    return {"num_train_timesteps": schedule.num_steps} | export(schedule, prediction_type)


def _preserving(schedule: Schedule, prediction_type: str | None) -> dict[str, Any]:
    ends_in_noise = schedule.has_zero_terminal_snr
    prediction_type = prediction_type or ("v_prediction" if ends_in_noise else "epsilon")
    choice("prediction_type", prediction_type, ("epsilon", "v_prediction", "sample"))
    if ends_in_noise and prediction_type == "epsilon":
        raise ValueError(
            "prediction_type: at zero terminal SNR, 'epsilon' says nothing about the image and "
            "samples are not finite. Use 'v_prediction' or 'sample'."
        )
    held = torch.cumprod(1 - schedule.betas.float(), 0).double()
    error = torch.maximum(
        (held.sqrt() - schedule.signal_scale[1:]).abs(),
        ((1 - held).sqrt() - schedule.noise_scale[1:]).abs(),
    )
    lost = (held == 1) | (held < 1e-30) | (error > TOLERANCE)
    if ends_in_noise and len(lost) > 1:
        lost[-1] = False
    if lost.any():
        t = int(lost.nonzero()[0]) + 1
        raise ValueError(
            f"diffusers cannot express this schedule: its float32 tables lose step {t}, where the "
            f"log SNR is {schedule.log_snr[t]:.4g}. Use fewer steps or a narrower range of SNR."
        )
    return {
        "_class_name": "DDPMScheduler",
        "prediction_type": prediction_type,
        "rescale_betas_zero_snr": ends_in_noise,
        "clip_sample": False,
        "timestep_spacing": "trailing",
        "trained_betas": schedule.betas.tolist(),
    }


def _flow(schedule: Schedule, prediction_type: str | None) -> dict[str, Any]:
    choice("prediction_type", prediction_type or "flow_prediction", ("flow_prediction",))
    plain = families.flow(schedule.num_steps)
    shift = float((schedule.log_snr - plain.log_snr)[1].nan_to_num(0, 0, 0))
    if not _same(schedule, plain.shifted(shift)):
        raise ValueError(
            "diffusers cannot express this flow: it has only evenly spaced, shifted ones."
        )
    return {"_class_name": "FlowMatchEulerDiscreteScheduler", "shift": math.exp(-shift / 2)}


def _exploding(schedule: Schedule, prediction_type: str | None) -> dict[str, Any]:
    options = sigma_options(schedule)
    return {
        "_class_name": "EDMEulerScheduler",
        "prediction_type": choice(
            "prediction_type", prediction_type or "epsilon", ("epsilon", "v_prediction")
        ),
        "sigma_schedule": "karras" if "rho" in options else "exponential",
    } | options


def sigma_options(schedule: Schedule) -> dict[str, float]:
    """The arguments from which `karras` (with rho) or `geometric` rebuilds this schedule."""
    sigma, count = schedule.noise_scale[1:], schedule.num_steps
    low, middle, high = (float(sigma[i]) for i in (0, count // 2, -1))
    if count > 1:
        options = {"sigma_min": float(f"{low:.12g}"), "sigma_max": float(f"{high:.12g}")}
        if _same(schedule, families.geometric(count, low, high)):
            return options
        # The middle sigma is a power mean of the two ends, which falls as rho grows.
        r, small, large = count // 2 / (count - 1), 0.05, 1e6
        for _ in range(100):
            rho = math.sqrt(small * large)
            mean = ((1 - r) * low ** (1 / rho) + r * high ** (1 / rho)) ** rho
            small, large = (rho, large) if mean > middle else (small, rho)
        if _same(schedule, families.karras(count, low, high, rho)):
            return options | {"rho": float(f"{rho:.11g}")}
    raise ValueError(
        "diffusers cannot express this exploding schedule: it has only karras and geometric ones."
    )


def _same(one: Schedule, other: Schedule) -> bool:
    return torch.allclose(one.log_snr, other.log_snr, rtol=0, atol=1e-8)
