"""Reads a schedule from a file of betas: text, CSV, JSON, `.npy`, or a run's `schedule.csv`."""

import csv
import re
from pathlib import Path

import numpy as np
import torch

from ..files import FilePath, existing, read_json, read_text
from .schedule import MAX_STEPS, PRESERVING, Schedule

_BETA_NAMES = ("beta", "betas", "beta_t", "trained_betas", "β")
_STEP_NAMES = ("t", "step", "timestep", "index", "")
_DECIMAL_COMMA = re.compile(r"\d,\d+(e[-+]?\d+)?", re.IGNORECASE)
Row = tuple[int, list[str]]  # A line number and its cells.


def from_file(path: FilePath, column: str | None = None) -> Schedule:
    """The schedule of the betas in a file. `column` names them, if the header is not "beta"."""
    file = existing(path)
    names = _BETA_NAMES if column is None else (str(column).casefold(),)
    try:
        if file.suffix.lower() == ".npy":
            return _from_values(np.load(file, mmap_mode="r"))
        if file.suffix.lower() == ".json":
            return _from_json(file, names)
        return _from_table(_rows(read_text(file)), names)
    except (ValueError, TypeError, EOFError, csv.Error) as error:
        raise ValueError(f"{file}: {str(error).removeprefix(f'{file}: ')}") from error


def _from_values(values: object, scaling: str = PRESERVING) -> Schedule:
    if np.size(values) > MAX_STEPS:  # type: ignore[arg-type]
        raise ValueError(f"holds more than the limit of {MAX_STEPS:,} steps.")
    betas = np.atleast_1d(np.array(values, dtype=np.float64).squeeze())
    if betas.ndim == 1 and len(betas) > 1 and betas[0] > 0.9 and betas[-1] < betas[0]:
        raise ValueError("these values fall from near 1, like alphas or alpha_bar. Give betas.")
    return Schedule.from_betas(betas, scaling)


def _from_json(file: Path, names: tuple[str, ...]) -> Schedule:
    data = read_json(file)
    if isinstance(data, dict):
        if "_class_name" in data:
            raise ValueError("is a diffusers config. Read it with schedule=diffusers.")
        found = [value for key, value in data.items() if key.strip().casefold() in names]
        if len(found) != 1:
            raise ValueError(f'expected a list of betas, or an object with one key "{names[0]}".')
        data = found[0]
    return _from_values(data)


def _rows(text: str) -> list[Row]:
    lines = [
        (number, line)
        for number, line in enumerate(text.replace("\N{MINUS SIGN}", "-").splitlines(), 1)
        if line.strip(' \t,;"\xa0\x1a') and not line.lstrip().startswith(("#", "sep="))
    ]
    if not lines:
        raise ValueError("holds no betas.")
    if len(lines) > MAX_STEPS + 100:
        raise ValueError(f"holds more than the limit of {MAX_STEPS:,} steps.")
    # No beta is 0 or above 1, so lines such as 0,02 can only be numbers with a decimal comma.
    tail = [line.strip(' "') for _, line in lines[-2:]]
    marks = "\t;|" if any(_DECIMAL_COMMA.fullmatch(line) for line in tail) else "\t;|, "
    delimiter = next((mark for mark in marks if any(mark in line for line in tail)), "\t")
    cells = csv.reader((line for _, line in lines), delimiter=delimiter, skipinitialspace=True)
    return [
        (number, [cell.strip().strip("[]'") for cell in row])
        for (number, _), row in zip(lines, cells, strict=False)
    ]


def _from_table(rows: list[Row], names: tuple[str, ...]) -> Schedule:
    for at, (_, cells) in enumerate(rows[:100]):
        header = [cell.casefold() for cell in cells]
        found = [i for i, name in enumerate(header) if name in names]
        if len(found) > 1:
            raise ValueError(f"has {len(found)} columns of betas. Keep one.")
        if found:
            return _from_named_columns(header, found[0], rows[at + 1 :])
    try:
        table = [[_number(row, i) for i, cell in enumerate(row[1]) if cell] for row in rows]
    except ValueError as error:
        raise ValueError(
            f'{error} If that is a header, call the betas "{names[0]}", or set column to them.'
        ) from error
    if len(table) == 1 or all(len(values) == 1 for values in table):
        return _from_values(table)
    if all(len(values) == 2 for values in table) and _counts_up([values[0] for values in table]):
        return _from_values([values[1] for values in table])
    raise ValueError('has several columns. Put the header "beta" above the right one.')


def _from_named_columns(header: list[str], beta: int, rows: list[Row]) -> Schedule:
    if not rows:
        raise ValueError("holds no betas.")
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise ValueError(f"line {line} has more cells than the header.")
    counter = next((header.index(name) for name in _STEP_NAMES if name in header), None)
    if counter is not None and rows[0][1][counter : counter + 1] not in ([], [""]):
        steps = [_number(row, counter) for row in rows]
        if not _counts_up(steps):
            raise ValueError(f'column "{header[counter]}" must count up by one, from 0 or 1.')
        if steps[0] == 0 and (not any(rows[0][1][beta : beta + 1]) or not _number(rows[0], beta)):
            rows = rows[1:]  # The clean image.
    betas = [_number(row, beta) for row in rows]
    if "scaling" not in header:
        return _from_values(betas)
    scalings = {"".join(cells[header.index("scaling") :][:1]).casefold() for _, cells in rows}
    if len(scalings) != 1:
        raise ValueError('column "scaling" must hold the same name on every line.')
    if "log_snr" not in header:
        return _from_values(betas, scalings.pop())
    # Log SNR keeps what a beta within rounding of 1 loses.
    schedule = Schedule([_number(row, header.index("log_snr")) for row in rows], scalings.pop())
    if not torch.allclose(schedule.betas, torch.tensor(betas, dtype=torch.float64), 1e-3, 1e-9):
        raise ValueError('columns "beta" and "log_snr" disagree. To use the betas, delete log_snr.')
    return schedule


def _number(row: Row, column: int) -> float:
    line, cells = row
    cell = cells[column] if column < len(cells) else ""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        raise ValueError(f"line {line}: {cell[:40]!r} is not a number.") from None


def _counts_up(steps: list[float]) -> bool:
    return steps[0] in (0, 1) and bool((np.diff(steps) == 1).all())
