"""Turns Hydra's config into settings: plain data that describes a run without any of our YAML."""

import functools
import os
from dataclasses import fields
from typing import Any

import hydra
from hydra.errors import MissingConfigException
from omegaconf import DictConfig, OmegaConf

from diffusion_core.arguments import integer

from .building import experiment_module, uses
from .inputs import MAX_COMPARED
from .records import readable
from .schema import Config

Settings = dict[str, Any]
_PER_USE_KEYS = {"timesteps": "marginal, markov, compare and diagnose", "sizes": "diagnose"}


def plain(config: DictConfig, *, resolve: bool = True) -> Settings:
    container: Any = OmegaConf.to_container(config, resolve=resolve, throw_on_missing=resolve)
    return dict(container)


def from_config(config: DictConfig, hydra_config: Any) -> Settings:
    """The resolved config, with `label` for its schedule and each `against` option spelt out."""
    settings = plain(config)
    _check_keys(settings)
    del settings["reproduce"], settings["trust"]
    for name in ("schedule", "dataset"):
        if isinstance(path := settings[name].get("path"), str) and _is_local(settings[name], path):
            settings[name]["path"] = os.path.abspath(os.path.expanduser(path))

    name, own = hydra_config.runtime.choices.get("schedule") or "schedule", settings["schedule"]
    option = functools.partial(_option, hydra_config.job.config_name)
    original = plain(option(name), resolve=False)
    changes = [
        f"{key}={str(value).lower() if isinstance(value, bool) else readable(value)}"
        for key, value in plain(config.schedule, resolve=False).items()
        if value != original.get(key) and key not in ("path", "respace", "spacing", "column")
    ]
    settings["label"] = f"{name} ({', '.join(changes)})" if changes else name
    integer("against, its length", len(settings["against"]), 0, MAX_COMPARED)
    settings["against_schedules"] = {}
    for other in settings["against"]:
        if OmegaConf.missing_keys(found := option(other)):
            if other != name:
                raise ValueError(
                    f"against: {other} needs a path. Run it as schedule={other} instead."
                )
        elif other != settings["label"]:
            # Respacing changes what t means, so it applies to all that are compared.
            settings["against_schedules"][other] = plain(found) | {
                key: own[key] for key in ("respace", "spacing")
            }
        else:
            settings["against_schedules"][other] = None  # The run's own, in its place.
    return settings


def _is_local(options: Settings, path: str) -> bool:
    """A user's own function may mean something else by `path`, such as a URL or a hub name."""
    return str(options.get("_target_")).startswith("diffusion_core.") or os.path.exists(path)


@functools.cache
def _option(config_name: str, name: str) -> DictConfig:
    try:
        # Hydra's own groups take most of a composition's time, and are not needed here.
        option: DictConfig = hydra.compose(
            config_name, [f"schedule={name}", "~dataset", "experiment=[]"]
        ).schedule
    except MissingConfigException as error:
        known = ", ".join(error.options or ())
        raise ValueError(f"against: there is no schedule {name!r}. Use any of {known}.") from None
    return option


def _check_keys(settings: Settings) -> None:
    if unknown := set(settings) - {field.name for field in fields(Config)}:
        raise ValueError(f"{', '.join(sorted(unknown))}: not a key that a run uses. See --help.")
    for group in ("schedule", "dataset", "experiment"):
        if not isinstance(settings[group], dict) or not settings[group]:
            raise ValueError(f"{group}: choose an option of this group. --help lists them.")
    if settings["trust"]:
        raise ValueError("trust: is only for reproduce=RUN_DIR.")
    used = uses(map(experiment_module, settings["experiment"]))
    for key, users in _PER_USE_KEYS.items():
        if settings[key] is not None and key not in used:
            own = (
                " The point has its own, experiment.point.timesteps." if key == "timesteps" else ""
            )
            raise ValueError(f"{key}: no chosen experiment uses it. It is for {users}.{own}")
