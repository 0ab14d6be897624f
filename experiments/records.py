"""What an experiment returns: plain data, from which every output is made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from diffusion_core import Schedule

Cell = str | float | int | bool | None
Kind = TypeVar("Kind")


@dataclass(frozen=True)
class Captioned:
    """`name` is the file's and the TensorBoard tag's. `caption` says how to read it."""

    name: str
    title: str
    caption: str


@dataclass(frozen=True)
class Grid(Captioned):
    """`images` is uint8 [rows, columns, H, W, 3]. `note` says how they were scaled, if at all."""

    images: NDArray[np.uint8]
    rows: Sequence[str]
    columns: Sequence[str]
    cells: Sequence[Sequence[str]] = ()
    note: str = ""


@dataclass(frozen=True)
class Series:
    """`colour` is a place in the palette, or None for grey."""

    label: str
    x: ArrayLike
    y: ArrayLike
    colour: int | None = None
    style: Literal["line", "dashed", "cloud", "marks", "cross"] = "line"
    error: ArrayLike | None = None


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    log: Literal["", "y", "xy"] = ""
    square: tuple[float, float, float] | None = None  # Centre x, centre y and half width.


@dataclass(frozen=True)
class Plot(Captioned):
    panels: Sequence[Panel]


@dataclass(frozen=True)
class Table(Captioned):
    """A `lead` table is shown in the terminal, and a `saved` one is written as <name>.csv."""

    rows: Sequence[Mapping[str, Cell]]
    lead: bool = False
    saved: bool = False
    digits: int = 4


@dataclass(frozen=True)
class Animation(Captioned):
    """`frames` is uint8 [len(timesteps), H, W, 3]."""

    timesteps: Sequence[int]
    frames: NDArray[np.uint8]


@dataclass(frozen=True)
class Explorer(Captioned):
    """A live part of the report. `name` picks its template, which applies `data`."""

    data: Mapping[str, Any]


@dataclass(frozen=True)
class Histograms:
    """`counts` is [len(timesteps), len(edges) - 1]."""

    name: str
    timesteps: Sequence[int]
    edges: NDArray[np.float64]
    counts: NDArray[np.int64]


@dataclass(frozen=True)
class Levels:
    """The run's schedule, for its curves and `schedule.csv`."""

    schedule: Schedule


@dataclass(frozen=True)
class Finding:
    """A sentence for the reader. An aside comes after the answers."""

    text: str
    aside: bool = False


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class Metric:
    """A key figure, for a sweep's summary."""

    name: str
    value: Cell


@dataclass(frozen=True)
class SchedulerExport:
    """A diffusers config for images of one size."""

    size: int
    config: Mapping[str, Any]

    @property
    def path(self) -> str:
        return f"recommended/{self.size}/scheduler_config.json"


Record = Captioned | Histograms | Levels | Finding | Check | Metric | SchedulerExport
Sections = Mapping[str, Sequence[Record]]  # An experiment's name, and what it returned.


def of_type(kind: type[Kind], sections: Sections) -> list[Kind]:
    return [
        record for records in sections.values() for record in records if isinstance(record, kind)
    ]


def spread(count: int, most: int) -> list[int]:
    """Up to `most` evenly spaced indices into `count` things, with the first and the last."""
    return [int(i) for i in np.linspace(0, count - 1, min(count, most)).round()]


def readable(value: Cell, digits: int = 4) -> str:
    """A value as a person wants it: a few significant digits, and words for the rest."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value + 0:.{digits}g}".replace("e-0", "e-").replace("e+0", "e")
    return "-" if value is None else str(value)
