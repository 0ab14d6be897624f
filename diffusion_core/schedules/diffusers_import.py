"""Reads the training schedule from a diffusers scheduler config, without importing diffusers."""

import math
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from ..arguments import choice, flag, integer, number
from ..files import FilePath, existing, read_json
from . import families
from .schedule import MAX_STEPS, Schedule

# Each class's defaults for the keys that set noise levels.
_BETAS = {"beta_schedule": "linear", "beta_start": 1e-4, "beta_end": 0.02}
_LATENT = {"beta_schedule": "linear", "beta_start": 0.00085, "beta_end": 0.012}
_SCALED = _LATENT | {"beta_schedule": "scaled_linear"}
_EDM = {"sigma_schedule": "karras", "sigma_min": 0.002, "sigma_max": 80.0, "rho": 7.0}
_FLOW = {"shift": 1.0}
_CLASSES: dict[str, Mapping[str, Any]] = {
    f"{name}Scheduler": defaults
    for names, defaults in (
        ("DDPM DDPMParallel DDIM DDIMParallel PNDM LMSDiscrete", _BETAS),
        ("EulerDiscrete EulerAncestralDiscrete UniPCMultistep DEISMultistep", _BETAS),
        ("DPMSolverMultistep DPMSolverSinglestep SASolver", _BETAS),
        ("HeunDiscrete KDPM2Discrete KDPM2AncestralDiscrete DPMSolverSDE", _LATENT),
        ("LCM TCD", _SCALED),
        ("CogVideoXDDIM CogVideoXDPM", _SCALED | {"snr_shift_scale": 3.0}),
        ("EDMEuler EDMDPMSolverMultistep", _EDM),
        ("FlowMatchEulerDiscrete FlowMatchHeunDiscrete FlowMatchLCM", _FLOW),
    )
    for name in names.split()
}


def from_diffusers(path: Mapping[str, Any] | FilePath, *, mu: float | None = None) -> Schedule:
    """The schedule of a config, a `scheduler_config.json` or a model folder.

    `mu` is the shift that a config with `use_dynamic_shifting` leaves to its pipeline.
    """
    if isinstance(path, Mapping):
        return _from_config(path, mu)
    if not isinstance(path, (str, PathLike)):
        raise TypeError(f"expected a config or a path, got {type(path).__name__}. Try its .config.")
    file = config_file(path)
    config = read_json(file)
    try:
        if not isinstance(config, dict):
            raise TypeError("expected a JSON object. For a list of betas, use schedule=custom.")
        return _from_config(config, mu)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{file}: {error}") from error


def config_file(path: FilePath) -> Path:
    """The file itself, or the scheduler config in a model folder."""
    place = existing(path)
    name = "scheduler_config.json"
    for file in (place, place / name, place / "scheduler" / name):
        if file.is_file():
            return file
    raise FileNotFoundError(f"{place}: holds neither {name} nor scheduler/{name}.")


def _from_config(given: Mapping[str, Any], mu: float | None) -> Schedule:
    defaults = _defaults(given)
    # null turns an option off. Where it stands for a needed number, it is kept, and refused.
    config = {**defaults, **{k: v for k, v in given.items() if v is not None or k in defaults}}
    num_steps = integer("num_train_timesteps", given.get("num_train_timesteps", 1000), 1, MAX_STEPS)
    dynamic = _is_set(config, "use_dynamic_shifting")
    if mu is not None and not dynamic:
        raise ValueError("mu: this config does not set use_dynamic_shifting, so it takes no mu.")
    if _is_set(config, "invert_sigmas"):
        raise ValueError("invert_sigmas: a process that runs from noise to image is not supported.")
    if defaults is _FLOW or _is_set(config, "use_flow_sigmas"):
        key = "shift" if defaults is _FLOW else "flow_shift"
        shift = (
            _dynamic_shift(config, mu) if dynamic else math.log(number(key, config.get(key, 1), 0))
        )
        return families.flow(num_steps).shifted(-2 * shift)
    if dynamic:
        raise ValueError("use_dynamic_shifting: is supported for flow schedules only.")
    if defaults is not _EDM:
        return _from_betas(config, num_steps)
    sigmas = config["sigma_min"], config["sigma_max"]
    if choice("sigma_schedule", config["sigma_schedule"], ("karras", "exponential")) == "karras":
        return families.karras(num_steps, *sigmas, config["rho"])
    return families.geometric(num_steps, *sigmas)


def _defaults(config: Mapping[str, Any]) -> Mapping[str, Any]:
    if "_class_name" in config:
        return _CLASSES[choice("_class_name", config["_class_name"], _CLASSES)]
    # A scheduler that was built in code has every key of its class, but not the class's name.
    kinds: dict[str, Mapping[str, Any]] = {
        "beta_schedule": _BETAS, "trained_betas": _BETAS, "beta_start": _BETAS,
        "sigma_schedule": _EDM, "shift": _FLOW,
    }  # fmt: skip
    for key, defaults in kinds.items():
        if key in config:
            return defaults
    raise ValueError(f"not a scheduler config: it has none of _class_name, {', '.join(kinds)}.")


def _is_set(config: Mapping[str, Any], key: str) -> bool:
    return flag(key, config.get(key, False))


def _dynamic_shift(config: Mapping[str, Any], mu: float | None) -> float:
    if mu is None:
        raise ValueError(
            "use_dynamic_shifting: the shift depends on the image size. Give it as mu "
            "(schedule.mu on the command line); Flux uses 1.15 at 1024 px."
        )
    kind = config.get("time_shift_type", "exponential")
    if choice("time_shift_type", kind, ("exponential", "linear")) == "linear":
        return math.log(number("mu", mu, 0))
    return number("mu", mu)


def _from_betas(config: Mapping[str, Any], num_steps: int) -> Schedule:
    """Always variance preserving: the class names the sampler, not the training."""
    for key in ("sigma_min", "sigma_max"):
        if key in config:
            raise ValueError(f"{key}: replaces the betas' noise levels. Use the karras schedule.")
    if config.get("timestep_type", "discrete") != "discrete":
        raise ValueError("timestep_type: only 'discrete' has a table of training noise levels.")
    ends = config["beta_start"], config["beta_end"]
    builders = {
        "linear": lambda: families.linear(num_steps, *ends),
        "scaled_linear": lambda: families.scaled_linear(num_steps, *ends),
        "sigmoid": lambda: families.sigmoid_beta(num_steps, *ends),
        "squaredcos_cap_v2": lambda: families.cosine(num_steps),
        "exp": lambda: families.constant(num_steps, min(-math.expm1(-12 / num_steps), 0.999)),
    }
    if "trained_betas" in config:
        schedule = Schedule.from_betas(config["trained_betas"])
    elif config["beta_schedule"] == "laplace":
        raise ValueError(
            "beta_schedule: diffusers' 'laplace' takes a square root that the paper does not. "
            "Pass its betas as trained_betas, or use our laplace schedule."
        )
    else:
        schedule = builders[choice("beta_schedule", config["beta_schedule"], builders)]()
    schedule = schedule.shifted(
        -math.log(number("snr_shift_scale", config.get("snr_shift_scale", 1), 0))
    )
    return (
        schedule.with_zero_terminal_snr() if _is_set(config, "rescale_betas_zero_snr") else schedule
    )
