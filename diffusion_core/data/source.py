"""The one interface to data: a source lists raw entries, which are streamed here as batches."""

import functools
import itertools
import random
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..arguments import integer
from .entries import Entry, Loaded, load
from .log import ReadLog
from .picture import MAX_SIZE
from .reading import Reading

DEFAULT_SIZE = 64
_NEARLY_BLACK = -0.87  # 4095 of 65535 is -0.875.
_THREADED_SIDE = 100  # A smaller image is mostly Python's work, over which threads only quarrel.


class Batch(NamedTuple):
    """`images` is float32 [B, C, H, W]. Pixels lie in [-1, 1]."""

    images: Tensor
    indices: list[int]
    names: list[str]


class Source(ABC):
    """Images in a stable order."""

    def __init__(self, description: str, reading: Reading, size: int | None = DEFAULT_SIZE) -> None:
        self.description, self.reading = description, reading
        self.size = size  # Used when none is asked for. None keeps each image's shape.
        self.log = ReadLog()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def entries(self, indices: Sequence[int] | None) -> Iterator[Entry]:
        """Every entry, or those at these rising indices."""

    def index_of(self, name: str) -> int:
        raise ValueError(f"{self.description} has no names. Choose {name!r} by its index.")

    def first(self, count: int) -> Sequence[int]:
        """The first `count` indices, or all if there are fewer."""
        return range(min(count, len(self)))

    def sample(self, count: int, seed: int) -> list[int]:
        """`count` indices drawn without replacement, or all if there are fewer, in drawn order."""
        generator, total = random.Random(seed), len(self)
        # Python promises the same stream from `random()` alone. This is a sparse Fisher-Yates.
        moved: dict[int, int] = {}
        for i in range(min(count, total)):
            j = i + int(generator.random() * (total - i))
            moved[i], moved[j] = moved.get(j, j), moved.get(i, i)
        return [moved[i] for i in range(min(count, total))]

    @property
    def holds_pixels(self) -> bool:
        """False for latents and other arrays that have no fixed range."""
        return self.reading.scale is None

    def doubt_about_range(self, highest: float) -> str | None:
        """What to tell the user if this, the highest value read, suggests a wrong range."""
        if self.holds_pixels and self.reading.value_range is None and -1 < highest < _NEARLY_BLACK:
            return (
                "The images are nearly black. If they use only part of their format's range, as "
                "12-bit scans in 16-bit files do, set it: 'dataset.value_range=[0,4095]'. If they "
                "really are this dark, set the whole range, [0,65535] or [0,255]."
            )
        return None

    def batches(
        self, size: int | None = None, batch_size: int = 32, indices: Iterable[int] | None = None
    ) -> Iterator[Batch]:
        """Stream all images, or those at `indices`, in the source's order."""
        return (batch for (batch,) in self.at_sizes([size], batch_size, indices))

    def at_sizes(
        self,
        sizes: Sequence[int | None],
        batch_size: int = 32,
        indices: Iterable[int] | None = None,
    ) -> Iterator[list[Batch]]:
        """Like `batches`, with a batch for each size from one decoding."""
        sizes = [self.size if s is None else integer("image_size", s, 1, MAX_SIZE) for s in sizes]
        integer("batch_size", batch_size, 1, 2**31)
        wanted = (
            None if indices is None else sorted({integer("index", i, 0, 2**62) for i in indices})
        )
        loaded = self._stream(self.entries(wanted), sizes, batch_size)
        while group := list(itertools.islice(loaded, batch_size)):
            positions, names = [one.position for one in group], [one.name for one in group]
            stacks = (np.stack([one.images[k] for one in group]) for k in range(len(sizes)))
            yield [Batch(torch.from_numpy(stack), positions, names) for stack in stacks]

    def take(
        self,
        count: int,
        size: int | None = None,
        which: str | Sequence[int | str] = "first",
        seed: int = 0,
    ) -> Batch:
        """The "first" `count` readable images, a "random" sample, or those that a list names."""
        if isinstance(which, str) and which not in ("first", "random"):
            which = [which]
        found: dict[int, tuple[Tensor, str]] = {}
        tried: set[int] = set()
        while True:
            if isinstance(which, str):
                more = count + len(tried) - len(found)
                order = self.first(more) if which == "first" else self.sample(more, seed)
            else:
                order = [self.index_of(one) if isinstance(one, str) else one for one in which]
            fresh = [index for index in order if index not in tried]
            if not fresh:
                break
            tried.update(fresh)
            for images, indices, names in self.batches(size, len(fresh), fresh):
                found.update(zip(indices, zip(images, names, strict=True), strict=True))
        kept = [index for index in order if index in found]
        if not kept:
            causes = "".join(
                f" {name}: {cause}" for name, cause in list(self.log.skipped.items())[:3]
            )
            raise ValueError(f"{self.description}: no image could be read.{causes}")
        return Batch(torch.stack([found[i][0] for i in kept]), kept, [found[i][1] for i in kept])

    def _stream(
        self, entries: Iterator[Entry], sizes: Sequence[int | None], ahead: int
    ) -> Iterator[Loaded]:
        """Decode on torch's number of threads, a bounded way ahead, and keep the log."""
        threads, shape, side = torch.get_num_threads(), None, _THREADED_SIDE
        pending: deque[tuple[str, Callable[[], Loaded]]] = deque()
        pool = ThreadPoolExecutor(threads)
        try:
            while True:
                for entry in itertools.islice(entries, max(ahead, 2 * threads) - len(pending)):
                    work = functools.partial(load, entry, self.reading, sizes)
                    pending.append(
                        (entry.name, work if side < _THREADED_SIDE else pool.submit(work).result)
                    )
                if not pending:
                    return
                name, result = pending.popleft()
                try:
                    loaded = result()
                    shape, side = shape or loaded.images[0].shape, loaded.side
                    if loaded.images[0].shape != shape:
                        raise ValueError(
                            f"has shape {list(loaded.images[0].shape)}, but the first image has "
                            f"{list(shape)}. If only the sizes differ, set image_size"
                        )
                except (ImportError, MemoryError):
                    raise
                except Exception as error:  # A damaged file can make a decoder raise anything.
                    self._unreadable(name, error)
                else:
                    self._record(loaded, sizes)
                    yield loaded
        finally:
            pool.shutdown(cancel_futures=True)

    def _unreadable(self, name: str, error: Exception) -> None:
        cause = str(error).rstrip(".") or type(error).__name__
        if not self.reading.skip_unreadable:
            raise ValueError(
                f"{name} in {self.description}: {cause}. To go on without such images, set "
                "skip_unreadable (dataset.skip_unreadable=true)."
            ) from error
        self.log.skipped[name] = cause

    def _record(self, loaded: Loaded, sizes: Sequence[int | None]) -> None:
        self.log.add(loaded.name, loaded.digest)
        self.log.all_grey &= loaded.is_grey
        for size in sizes:
            if size and loaded.side < self.log.enlarged.get(size, (size, ""))[0]:
                self.log.enlarged[size] = loaded.side, loaded.name


def checked(indices: Sequence[int] | None, total: int) -> Sequence[int]:
    """The indices that `entries` was given, for a source of known length."""
    if indices and indices[-1] >= total:
        raise ValueError(
            f"There is no image at index {indices[-1]}. The dataset has {total}, counted from 0."
        )
    return range(total) if indices is None else indices
