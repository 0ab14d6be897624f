"""Opens the small files that users write, with errors that name them."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

MAX_TEXT_BYTES = 300_000_000
FilePath = str | PathLike[str]


def existing(path: FilePath) -> Path:
    """The path with `~` expanded, if something is there."""
    found = Path(path).expanduser()
    if not found.exists():
        raise FileNotFoundError(f"{found}: no such file or folder.")
    return found


def read_text(path: Path) -> str:
    if not path.is_file():
        raise ValueError(f"{path}: is not a file.")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ValueError(f"{path}: is over the limit of {MAX_TEXT_BYTES // 10**6} MB for text.")
    data = path.read_bytes()
    return data.decode(json.detect_encoding(data), "replace")


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{path}: is not valid JSON ({error}).") from error
