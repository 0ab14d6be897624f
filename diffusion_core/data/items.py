"""Datasets whose items are Python objects: a user's own, and those of other libraries."""

import io
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils.data import IterableDataset

from .arrays import as_array, find_layout, settle_range
from .decoding import open_image
from .entries import Entry, Raw
from .reading import Reading
from .source import DEFAULT_SIZE, Source, checked

_PROBES = 8
_LARGEST_OWN_SIZE = 512
_IMAGE_KEYS = ("image", "img", "images", "pixel_values", "latents", "bytes")


class Items(Source):
    """A dataset that can be indexed, or else only walked, and whose first items settle its form."""

    def __init__(self, description: str, dataset: Any, reading: Reading) -> None:
        super().__init__(description, reading)
        self._dataset = dataset
        self._is_indexed = not isinstance(dataset, IterableDataset) and all(
            hasattr(dataset, method) for method in ("__getitem__", "__len__")
        )
        if not self._is_indexed and (
            not isinstance(dataset, Iterable) or isinstance(dataset, Iterator)
        ):
            raise TypeError(f"{description}: expected a dataset that can be read more than once.")
        self._length = len(dataset) if hasattr(dataset, "__len__") else None
        probes = [entry.raw for entry in itertools.islice(self.entries(None), _PROBES)]
        try:
            self._settle(probes)
        except ValueError as error:
            raise ValueError(f"{description}: {error}") from error

    def __len__(self) -> int:
        if self._length is None:
            self._length = sum(1 for _ in self._dataset)
        return self._length

    def first(self, count: int) -> Sequence[int]:
        if self._length is None:  # Without walking a long stream to its end.
            return range(sum(1 for _ in itertools.islice(self._dataset, count)))
        return super().first(count)

    def entries(self, indices: Sequence[int] | None) -> Iterator[Entry]:
        if self._is_indexed:
            for i in checked(indices, len(self)):
                yield _entry(i, self._dataset.__getitem__, i)
            return
        wanted, seen = None if indices is None else set(indices), 0
        end = None if indices is None else max(indices, default=-1) + 1
        for seen, item in enumerate(itertools.islice(self._dataset, end), 1):
            if wanted is None or seen - 1 in wanted:
                yield _entry(seen - 1, lambda held: held, item)
        checked(indices, seen)

    def _settle(self, probes: list[Raw]) -> None:
        if not probes:
            raise ValueError("holds no images.")
        arrays = [raw for raw in probes if isinstance(raw, np.ndarray)]
        if arrays:
            self.reading.refuse(("channels",), "arrays, which keep their own")
            shape = arrays[0].shape
            layout = self.reading.layout or (
                "HW" if len(shape) == 2 else find_layout((1, *shape), self.reading)
            )
            self.reading = settle_range(arrays, replace(self.reading, layout=layout))
            self.size = None if len({array.shape for array in arrays}) == 1 else DEFAULT_SIZE
            return
        self.reading.refuse(("scale", "layout"), "pictures")
        sizes = set(map(_picture_size, probes)) - {None}
        if len(sizes) == 1 and (only := sizes.pop()) and min(only) <= _LARGEST_OWN_SIZE:
            self.size = min(only)


def from_dataset(dataset: Any, **reading: Any) -> Source:
    """Any dataset of tensors, arrays, PIL images, `(image, label)` pairs or `{"image": ...}`."""
    return Items(type(dataset).__name__, dataset, Reading(**reading))


def _entry(index: int, fetch: Callable[[Any], Any], argument: Any) -> Entry:
    try:
        raw = _raw(fetch(argument))
    except Exception as error:  # Whatever a user's code raises, this image is unreadable.
        raw = error
    return Entry(index, f"image {index}", raw)


def _raw(item: Any) -> Raw:
    if isinstance(item, (Tensor, np.ndarray)):
        return as_array(item)
    if isinstance(item, (Image.Image, bytes, Path)):
        return item
    if isinstance(item, (tuple, list)) and item:
        return _raw(item[0])
    if isinstance(item, Mapping):
        for key in _IMAGE_KEYS:
            if item.get(key) is not None:
                return _raw(item[key])
        raise TypeError(f'has keys {list(item)}, but no "image"')
    raise TypeError(f"is a {type(item).__name__}, not a tensor, an array or a PIL image")


def _picture_size(raw: Raw) -> tuple[int, int] | None:
    try:
        image = open_image(io.BytesIO(raw)) if isinstance(raw, bytes) else raw
    except (ValueError, OSError):
        return None  # Reading it will say what is wrong.
    return image.size if isinstance(image, Image.Image) else None
