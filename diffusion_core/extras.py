"""Imports an optional dependency, or names the extra that installs it."""

from importlib import import_module
from types import ModuleType


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs the {extra} extra, diffusion-lab[{extra}]. "
            f"In a clone, run: pip install '.[{extra}]'"
        ) from error
