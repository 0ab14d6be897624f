"""Stacks of arrays: `.npy`, `.npz`, `.pt` and `.safetensors` files, and tensors in memory."""

import math
import pickle
import zipfile
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.lib import format as npy
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ..arguments import choice
from ..files import FilePath, existing
from .arrays import as_array, find_layout, settle_range
from .entries import Entry
from .picture import Array
from .reading import Reading
from .source import Source, checked

_PROBES = 16
_MAPPED_VALUES = 2**21  # A map is dropped after this many, so that read pages leave memory.
# The whole array's shape, and a function that opens it for indexing.
Opened = tuple[Sequence[int], Callable[[], Any]]


class Stack(Source):
    """One array of images. Its layout and range are settled when it is opened."""

    def __init__(self, description: str, opened: Opened, reading: Reading) -> None:
        reading.refuse(("channels",), "arrays, which keep their own")
        super().__init__(description, reading, size=None)
        self._shape, self._open = opened
        if not math.prod(self._shape):
            raise ValueError(f"holds no values: its shape is {list(self._shape)}.")
        is_bytes = len(self._shape) == 3 and as_array(self._open()[0]).dtype == np.uint8
        layout = find_layout(self._shape, reading, is_bytes=is_bytes)
        self._is_single = not layout.startswith("N")
        probes = range(0, len(self), -(-len(self) // _PROBES))
        self.reading = settle_range(list(self._arrays(probes)), replace(reading, layout=layout))

    def __len__(self) -> int:
        return 1 if self._is_single else self._shape[0]

    def entries(self, indices: Sequence[int] | None) -> Iterator[Entry]:
        wanted = checked(indices, len(self))
        for i, array in zip(wanted, self._arrays(wanted), strict=True):
            yield Entry(i, f"image {i}", array)

    def _arrays(self, indices: Sequence[int]) -> Iterator[Array]:
        span, stack, window = max(_MAPPED_VALUES // math.prod(self._shape[1:]), 1), None, -1
        for i in indices:
            if stack is None or i // span != window:
                stack, window = self._open(), i // span
            yield np.array(as_array(stack[:] if self._is_single else stack[i]))


def tensors(path: FilePath, key: str | None = None, **reading: Any) -> Source:
    """An array in a file. `key` names it, if the file holds several. No code is unpickled."""
    file, options = existing(path), Reading(**reading)
    try:
        opener = _OPENERS[choice("file type", file.suffix.lower(), _OPENERS)]
        return Stack(str(file), opener(file, key), options)
    except pickle.UnpicklingError as error:
        raise ValueError(f"{file}: is damaged, or holds objects other than tensors.") from error
    except (ValueError, TypeError) as error:
        raise ValueError(f"{file}: {error}") from error
    except (OSError, RuntimeError, EOFError, zipfile.BadZipFile, SafetensorError) as error:
        raise ValueError(f"{file}: is damaged, or cannot be read ({error}).") from error


def from_tensor(images: Tensor | Array, **reading: Any) -> Source:
    """A tensor or array in memory."""
    return Stack("the tensor", (images.shape, lambda: images), Reading(**reading))


def _pick(key: str | None, shapes: dict[str, Sequence[int]]) -> str:
    stacks: Collection[str] = [name for name, shape in shapes.items() if len(shape) >= 3] or shapes
    if key is None and len(stacks) != 1:
        raise ValueError(f"holds {len(stacks)} arrays ({', '.join(stacks)[:200]}). Set key to one.")
    return next(iter(stacks)) if key is None else choice("key", str(key), shapes)


def _npy(file: Path, key: str | None) -> Opened:
    if key is not None:
        raise ValueError("key: does not apply to a .npy file, which holds one array.")
    return npy.open_memmap(file, "r").shape, lambda: npy.open_memmap(file, "r")


class _ZippedArray:
    """A member of a `.npz`, read image by image. numpy would load it whole."""

    def __init__(self, archive: zipfile.ZipFile, member: str) -> None:
        self._file = archive.open(member)
        old = npy.read_magic(self._file) == (1, 0)
        header = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(self._file)
        self.shape, self.is_fortran, self._dtype = header
        self._start = self._file.tell()

    def __getitem__(self, index: int | slice) -> Array:
        shape, first = (self.shape, 0) if isinstance(index, slice) else (self.shape[1:], index)
        size = math.prod(shape) * self._dtype.itemsize
        self._file.seek(self._start + first * size)
        return np.frombuffer(self._file.read(size), self._dtype).reshape(shape)


def _npz(file: Path, key: str | None) -> Opened:
    archive = zipfile.ZipFile(file)
    members = {
        name.removesuffix(".npy"): _ZippedArray(archive, name) for name in archive.namelist()
    }
    name = _pick(key, {name: member.shape for name, member in members.items()})
    array = np.load(file)[name] if members[name].is_fortran else members[name]
    return array.shape, lambda: array


def _pt(file: Path, key: str | None) -> Opened:
    def load() -> dict[str, Tensor]:
        held = torch.load(file, "cpu", weights_only=True, mmap=zipfile.is_zipfile(file))
        if isinstance(held, (list, tuple)):
            held = dict(enumerate(held))
        named = held if isinstance(held, dict) else {"tensor": held}
        return {str(name): value for name, value in named.items() if isinstance(value, Tensor)}

    held = load()
    name = _pick(key, {name: tensor.shape for name, tensor in held.items()})
    if zipfile.is_zipfile(file):
        return held[name].shape, lambda: load()[name]
    return held[name].shape, lambda: held[name]


def _safetensors(file: Path, key: str | None) -> Opened:
    def reopen() -> Any:
        return safe_open(file, "pt")

    opened = reopen()
    names = opened.keys()
    shapes = {name: opened.get_slice(name).get_shape() for name in names}
    name = _pick(key, shapes)
    return shapes[name], lambda: reopen().get_slice(name)


_OPENERS = {".npy": _npy, ".npz": _npz, ".pt": _pt, ".pth": _pt, ".safetensors": _safetensors}
