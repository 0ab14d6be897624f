"""The machine-readable results: JSON, CSV, and the grids' exact pixels."""

import csv
import io
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from diffusion_core import Schedule

from ..records import (
    Cell,
    Check,
    Finding,
    Grid,
    Levels,
    Metric,
    SchedulerExport,
    Sections,
    Table,
    of_type,
)


def result_files(sections: Sections) -> Iterator[tuple[str, bytes]]:
    yield "results.json", json_bytes(results(sections))
    for levels in of_type(Levels, sections):
        yield "schedule.csv", _schedule_csv(levels.schedule)
    for table in of_type(Table, sections):
        if table.saved:
            yield f"{table.name}.csv", csv_bytes(table.rows)
    for export in of_type(SchedulerExport, sections):
        yield export.path, json_bytes(export.config)
    grids: dict[str, Any] = {grid.name: grid.images for grid in of_type(Grid, sections)}
    buffer = io.BytesIO()
    np.savez(buffer, **grids)
    yield "images.npz", buffer.getvalue()


def results(sections: Sections) -> dict[str, Any]:
    """What `results.json` holds."""
    content = {
        "findings": [finding.text for finding in of_type(Finding, sections)],
        "checks": [asdict(check) for check in of_type(Check, sections)],
        "metrics": {metric.name: metric.value for metric in of_type(Metric, sections)},
        "tables": {table.name: table.rows for table in of_type(Table, sections)},
        "grids": {
            grid.name: {"rows": grid.rows, "columns": grid.columns}
            for grid in of_type(Grid, sections)
        },
    }
    return dict(_strict(content))


def json_bytes(content: Any) -> bytes:
    text = json.dumps(_strict(content), indent=2, ensure_ascii=False, allow_nan=False)
    return text.encode(errors="backslashreplace") + b"\n"


def csv_bytes(rows: Sequence[Mapping[str, Cell]]) -> bytes:
    text = io.StringIO()
    columns = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.writer(text)
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(row.get(name)) for name in columns] for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def _strict(value: Any) -> Any:
    """JSON has no infinity, so it is written as the text "inf" or "-inf"."""
    if isinstance(value, Mapping):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_strict(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _inert(cell: Cell) -> Cell:
    """A spreadsheet would run text that starts like a formula."""
    return (
        f"'{cell}"
        if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        else cell
    )


def _schedule_csv(schedule: Schedule) -> bytes:
    tables = (schedule.alpha_bar, schedule.snr, schedule.log_snr)
    columns = [0.0, *schedule.betas.tolist()], *(table.tolist() for table in tables)
    line = f"%d,%r,%r,%r,%r,{schedule.scaling}\n"
    rows = zip(range(schedule.num_steps + 1), *columns, strict=True)
    return ("t,beta,alpha_bar,snr,log_snr,scaling\n" + "".join(map(line.__mod__, rows))).encode()
