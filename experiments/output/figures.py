"""Draws a grid or a plot as a matplotlib figure that can be read alone."""

import functools
import math
import pickle
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.image import BboxImage
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Bbox, TransformedBbox
from PIL import Image

from ..inputs import MIN_CELL
from ..records import Grid, Panel, Plot, readable

# Okabe and Ito's colours, which colour-blind readers can tell apart, and then darker ones.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#8C6D31", "#6A3D9A")
_GREY = "#333333"
_DASHES = ("-", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)))
_FALLBACK_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Microsoft YaHei")
# Sizes are in pixels. A fixed layout draws several times faster than matplotlib's solver.
_DPI, _LINE, _CHARACTER, _MARGIN = 100, 17, 7.6, 14
_PANEL_WIDTH, _AXES_WIDTH, _AXES_HEIGHT, _PANELS_ACROSS = 400, 310, 250, 3
Box = tuple[int, int, int, int]


def figure(record: Grid | Plot) -> Figure:
    """The record as a figure. In a notebook, it shows as a cell's value."""
    with _style():
        if isinstance(record, Plot):
            return _plot(record)
        page, pictures = _grid(record)
        for pixels, place in pictures:
            box = TransformedBbox(_place(page, *place), page.transFigure)
            picture = BboxImage(box, interpolation="nearest")
            picture.set_data(pixels)
            page.add_artist(picture)
        return page


def render(record: Grid | Plot) -> Image.Image:
    """Do not modify the result: a sweep's jobs share the plots that come out alike."""
    with _style():
        if isinstance(record, Plot):
            return _drawn_once(pickle.dumps(record))
        page, pictures = _grid(record)
        drawn = _drawn(page)
    # matplotlib would resample the pictures in float64, at 100 bytes for each pixel.
    for pixels, (x, y, width, height) in pictures:
        enlarged = Image.fromarray(pixels).resize((width, height), Image.Resampling.NEAREST)
        drawn.paste(enlarged, (x, y))
    return drawn


@functools.lru_cache(8)
def _drawn_once(plot: bytes) -> Image.Image:
    return _drawn(_plot(pickle.loads(plot)))


def _drawn(page: Figure) -> Image.Image:
    canvas: Any = FigureCanvasAgg(page)
    canvas.draw()
    return Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()).convert("RGB")


def panel_boxes(plot: Plot) -> list[Box]:
    """Each panel's left, top, right and bottom, so that a narrow page can stack them."""
    across = min(len(plot.panels), _PANELS_ACROSS)
    top = _heading(plot, across * _PANEL_WIDTH)[1]
    height = max(_axes_height(panel) + 86 + _legend(panel)[2] * 19 for panel in plot.panels)
    corners = [
        (i % across * _PANEL_WIDTH, top + i // across * height) for i in range(len(plot.panels))
    ]
    return [(x, y, x + _PANEL_WIDTH, y + height) for x, y in corners]


@contextmanager
def _style() -> Iterator[None]:
    """matplotlib's defaults, whatever the user's own settings, and all text taken literally."""
    with mpl.rc_context(), warnings.catch_warnings():
        dict.update(mpl.rcParams, _settings())
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@functools.cache
def _settings() -> dict[Any, Any]:
    installed = {font.name for font in fontManager.ttflist}
    settings: dict[Any, Any] = {k: v for k, v in dict.items(mpl.rcParamsDefault) if k != "backend"}
    return settings | {
        "font.family": ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed)],
        "font.size": 9.0,
        "text.parse_math": False,
        "text.hinting": "no_hinting",  # Hinting takes a quarter of a figure's time.
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "grid.color": "#E6E6E6",
    }


def _heading(record: Grid | Plot, width: float) -> tuple[tuple[list[str], list[str]], int]:
    """The wrapped title and caption, and the height that they take."""
    caption = f"{record.caption} {record.note}" if isinstance(record, Grid) else record.caption
    room = (width - 2 * _MARGIN) / _CHARACTER
    lines = textwrap.wrap(record.title, int(room / 1.35)), textwrap.wrap(caption, int(room * 1.1))
    return lines, _MARGIN + 22 * len(lines[0]) + _LINE * len(lines[1]) + 10


def _page(record: Grid | Plot, width: int, height: int) -> Figure:
    page = Figure(figsize=((width + 0.01) / _DPI, (height + 0.01) / _DPI), dpi=_DPI)
    (title, caption), _ = _heading(record, width)
    _write(page, _MARGIN, _MARGIN, "\n".join(title), size=11.5, weight="bold")
    _write(page, _MARGIN, _MARGIN + 22 * len(title), "\n".join(caption), color="#555555")
    return page


def _write(page: Figure, x: float, y: float, text: str, va: str = "top", **style: Any) -> None:
    width, height = page.bbox.size
    page.text(x / width, 1 - y / height, text, va=va, linespacing=1.25, **style)


def _place(page: Figure, x: float, y: float, width: float, height: float) -> Bbox:
    across, down = page.bbox.size
    return Bbox.from_bounds(x / across, 1 - (y + height) / down, width / across, height / down)


def _grid(grid: Grid) -> tuple[Figure, list[tuple[np.ndarray, Box]]]:
    """The page with its text, and each picture with its left, top, width and height."""
    rows, columns, height, width, _ = grid.images.shape
    zoom = math.ceil(MIN_CELL / max(height, width))  # Whole, so that no pixel is blurred.
    width, height = width * zoom, height * zoom
    room = max(width, MIN_CELL)
    titles = [_wrapped(title, int(room / _CHARACTER) + 2) for title in grid.columns]
    labels = [_wrapped(label, 20, 6) for label in grid.rows]
    below = _LINE * max((text.count("\n") + 1 for row in grid.cells for text in row), default=0)
    left = 2 * _MARGIN + round(
        _CHARACTER * max(len(line) for text in labels for line in text.split("\n"))
    )
    step_x, step_y = room + 6, max(height, _height(labels)) + below + (14 if below else 6)
    page_width = max(left + columns * step_x + _MARGIN, 480)
    top = _heading(grid, page_width)[1] + _height(titles) + 4
    page = _page(grid, page_width, top + rows * step_y + _MARGIN // 2)
    centres = [left + column * step_x + width / 2 for column in range(columns)]
    for x, title in zip(centres, titles, strict=True):
        _write(page, x, top - 4, title, va="bottom", ha="center")
    for row, label in enumerate(labels):
        _write(page, left - 8, top + row * step_y + height / 2, label, va="center", ha="right")
    for row, texts in enumerate(grid.cells):
        for x, text in zip(centres, texts, strict=True):
            _write(page, x, top + row * step_y + height + 2, text, ha="center")
    return page, [
        (grid.images[row, column], (left + column * step_x, top + row * step_y, width, height))
        for row, column in np.ndindex(rows, columns)
    ]


def _wrapped(text: str, width: int, most: int = 5) -> str:
    lines = [part for line in text.splitlines() for part in textwrap.wrap(line, width)]
    return "\n".join(lines if len(lines) <= most else ["…", *lines[1 - most :]])


def _height(texts: list[str]) -> int:
    return _LINE * max(text.count("\n") + 1 for text in texts)


def _plot(plot: Plot) -> Figure:
    boxes = panel_boxes(plot)
    page = _page(plot, max(box[2] for box in boxes), boxes[-1][3])
    for panel, (x, y, _, _) in zip(plot.panels, boxes, strict=True):
        place = _place(page, x + 72, y + 26, _AXES_WIDTH, _axes_height(panel))
        _draw(page.add_axes(place.bounds), panel)
    return page


def _axes_height(panel: Panel) -> int:
    return _AXES_WIDTH if panel.square else _AXES_HEIGHT


def _legend(panel: Panel) -> tuple[list[str], int, int]:
    """The labels, and the legend's columns and lines."""
    labels = [_wrapped(series.label, 42, 3) for series in panel.series]
    columns = 2 if max(map(len, labels)) <= 18 else 1
    return labels, columns, -(-sum(label.count("\n") + 1 for label in labels) // columns)


def _draw(axes: Axes, panel: Panel) -> None:
    handles = []
    for series in panel.series:
        turn, place = divmod(series.colour or 0, len(PALETTE))
        colour = _GREY if series.colour is None else PALETTE[place]
        x, y = np.asarray(series.x, float), np.asarray(series.y, float)
        y = np.where(np.isfinite(y) & ((y > 0) | (panel.log == "")), y, np.nan)
        styles: dict[str, dict[str, Any]] = {
            "line": {
                "linestyle": _DASHES[turn % len(_DASHES)],
                "marker": "." if len(x) < 12 else "",
            },
            "dashed": {"linestyle": "--", "linewidth": 1.3},
            "cloud": {"linestyle": "", "marker": ".", "markersize": 3, "alpha": 0.35},
            "marks": {"linestyle": "", "marker": "o", "markersize": 5},
            "cross": {"linestyle": "", "marker": "x", "markersize": 8, "markeredgewidth": 2},
        }
        handles += axes.plot(x, y, color=colour, **styles[series.style])
        if series.error is not None:
            axes.vlines(x, y - np.asarray(series.error), y + np.asarray(series.error), colour)
    if panel.square:
        centre_x, centre_y, half = panel.square
        axes.set(xlim=(centre_x - half, centre_x + half), ylim=(centre_y - half, centre_y + half))
    has_data = any(np.isfinite(np.asarray(line.get_ydata(), float)).any() for line in handles)
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        is_log = name in panel.log and has_data
        if is_log:
            axes.set(**{f"{name}scale": "log"})
        low, high = axis.get_view_interval()
        wide = is_log and high > 20 * low
        axis.set_major_locator(
            LogLocator(numticks=7) if wide else MaxNLocator(5, steps=[1, 2, 2.5, 5, 10])
        )
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(FuncFormatter(lambda value, _: readable(float(value))))
    # Given positions spare matplotlib from measuring every tick label, twice.
    axes.set_title(panel.title, size=10, y=1.0)
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
    axes.xaxis.set_label_coords(0.5, -26 / _axes_height(panel))
    axes.yaxis.set_label_coords(-52 / _AXES_WIDTH, 0.5)
    labels, columns, _ = _legend(panel)
    corner = (-0.1, -42 / _axes_height(panel))
    axes.legend(
        handles,
        labels,
        ncols=columns,
        loc="upper left",
        bbox_to_anchor=corner,
        frameon=False,
        labelspacing=0.3,
    )
