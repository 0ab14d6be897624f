"""Imports an optional dependency, or names the extra that installs it."""

from importlib import import_module
from types import ModuleType


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(needs_extra(purpose, extra)) from error


def needs_extra(purpose: str, extra: str) -> str:
    remedy = f"In a clone: pip install -e '.[{extra}]'"
    return f"{purpose} needs the extra diffusion-lab[{extra}]. {remedy}"
