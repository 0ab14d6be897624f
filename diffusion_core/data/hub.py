"""Hugging Face datasets, streamed from the hub or from local Parquet files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..arguments import choice
from ..extras import import_extra
from ..files import FilePath, existing
from .items import Items
from .reading import Reading
from .source import Source


def huggingface(
    name: str | None = None,
    path: FilePath | None = None,
    column: str | None = None,
    split: str | None = None,
    subset: str | None = None,
    **reading: Any,
) -> Source:
    """The dataset called `name` on the hub, or the Parquet file or folder at `path`."""
    if name is not None and path is None:
        return Items(name, _Hub(name, subset, split or "train", column), Reading(**reading))
    if path is None or name is not None or subset is not None:
        raise ValueError("Set either name (and subset), for the hub, or path, for Parquet files.")
    return Items(str(path), _Parquet(existing(path), split, column), Reading(**reading))


class _Hub:
    def __init__(self, name: str, subset: str | None, split: str, column: str | None) -> None:
        datasets = import_extra("datasets", "huggingface", "Reading from the Hugging Face hub")
        try:
            rows = datasets.load_dataset(name, subset, split=split, streaming=True)
        except Exception as error:  # The hub's client raises errors of several libraries.
            raise ValueError(f"{name}: could not be opened ({error})") from error
        self._column = _image_column(name, rows.features and rows.features.arrow_schema, column)
        # Our own decoder reads the bytes, so that a picture looks the same from every source.
        self._rows = rows.select_columns(self._column).cast_column(
            self._column, datasets.Image(decode=False)
        )
        self._fetch = datasets.Image().decode_example

    def __iter__(self) -> Iterator[Any]:
        for row in self._rows:
            cell = row[self._column]
            yield cell and (cell["bytes"] or self._fetch(cell))


class _Parquet:
    def __init__(self, place: Path, split: str | None, column: str | None) -> None:
        self._parquet = import_extra("pyarrow.parquet", "huggingface", "Reading Parquet")
        files = sorted(place.rglob("[!.]*.parquet"))
        chosen = [file for file in files if (split or "") in str(file.relative_to(place))]
        self._files = chosen if place.is_dir() else [place]
        if not self._files:
            raise ValueError(
                f"{place}: holds no Parquet files" + (f" of split {split}." if split else ".")
            )
        self._length = sum(self._open(file).metadata.num_rows for file in self._files)
        self._column = _image_column(place, self._open(self._files[0]).schema_arrow, column)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        for file in self._files:
            for batch in self._open(file).iter_batches(
                16, columns=[self._column], use_threads=False
            ):
                yield from batch.column(0).to_pylist()

    def _open(self, file: Path) -> Any:
        try:
            return self._parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        except ValueError as error:
            raise ValueError(f"{file}: is not a readable Parquet file ({error})") from error


def _image_column(where: object, schema: Any, column: str | None) -> str:
    if column is not None:
        return choice("column", column, schema.names) if schema else column
    kinds = ("struct<bytes:", "struct<path: string, bytes:", "binary", "large_binary")
    found = [field.name for field in schema or () if str(field.type).startswith(kinds)]
    if len(found) != 1:
        names = f" Its columns are {', '.join(schema.names)}." if schema else ""
        raise ValueError(f"{where}: found {len(found)} image columns. Set column to one.{names}")
    return str(found[0])
