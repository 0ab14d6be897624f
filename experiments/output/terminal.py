"""Results as plain text."""

import re
import shlex
import textwrap
from collections.abc import Sequence
from pathlib import Path

from ..records import Check, Finding, SchedulerExport, Sections, Table, of_type, readable

_WIDTH = 100


def summary(sections: Sections, folder: Path, command: Sequence[str]) -> str:
    """The answer first. `command` starts a run on the same data."""
    blocks = [table_text(table) for table in of_type(Table, sections) if table.lead]
    blocks.append(findings_text(sections, aside=False))
    for export in of_type(SchedulerExport, sections):
        path = short(folder / export.path)
        show = [
            *command,
            "schedule=diffusers",
            f"schedule.path={path}",
            f"image_size={export.size}",
        ]
        blocks.append(
            f"See the schedule for {export.size} px:\n  {shlex.join(show)}\n"
            f"Load it in diffusers:\n  {path}"
        )
    blocks.append(findings_text(sections, aside=True))
    checks = (
        f"{'pass' if check.passed else 'FAIL'}  {check.name}: {check.detail}"
        for check in of_type(Check, sections)
    )
    blocks.append("\n".join(checks).replace("; ", ";\n      "))
    return printable("\n\n".join(block for block in blocks if block))


def where_to_look(folder: Path) -> str:
    place = short(folder)
    return (
        f"Saved in     {place}\nReport       {Path(place, 'report.html')}\n"
        f"TensorBoard  tensorboard --logdir {shlex.quote(place)}"
    )


def findings_text(sections: Sections, aside: bool | None = None) -> str:
    chosen = [one.text for one in of_type(Finding, sections) if aside in (None, one.aside)]
    return "\n".join(
        textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False)
        for text in chosen
    )


def table_text(table: Table) -> str:
    lines = [
        list(table.rows[0]),
        *([readable(cell, table.digits) for cell in row.values()] for row in table.rows),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def short(path: Path) -> str:
    """Relative to the working directory, if it lies inside."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def printable(text: str) -> str:
    """Without the control characters through which a file's name could steer a terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text)
