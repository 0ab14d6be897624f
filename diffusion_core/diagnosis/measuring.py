"""The one pass over a dataset, in memory that does not depend on the number of images."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..arguments import integer, length
from ..batches import check_batch
from ..coefficients import widest
from ..data import Source, from_tensor
from ..data.arrays import MAX_RMS, PIXEL_BOUND, looks_like_pixels
from ..data.picture import MAX_SIZE, Array
from .spectrum import LAYOUT_BAND, Spectrum
from .transform import dct

DEFAULT_SAMPLE = 1000
MAX_SIZES = 16
_BATCH_VALUES = 2**22
_EXAMPLE_VALUES = 2**21
_MAX_CORNERS = 1000


def measure(
    data: Source | Tensor,
    sizes: Sequence[int | None] = (None,),
    *,
    sample: int | None = DEFAULT_SAMPLE,
    seed: int = 0,
    device: torch.device | str | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> list[Spectrum]:
    """The spectrum at each size, from a seeded sample of the images, or all if `sample` is None.

    A tensor [N, C, H, W] is not rescaled. `progress` is told the images done and their total.
    """
    if isinstance(data, Tensor):
        device, data = device or data.device, _as_source(data)
    length("sizes", sizes, 1, MAX_SIZES)
    largest = max(integer("sizes", data.size or 64 if s is None else s, 1, MAX_SIZE) for s in sizes)
    indices = None if sample is None else data.sample(integer("sample", sample, 2, 2**62), seed)
    total = len(data) if indices is None else len(indices)
    passes = [_Pass(total, torch.device(device or "cpu")) for _ in sizes]
    batch_size = min(max(_BATCH_VALUES // (3 * largest**2), 2), 64)
    # Values that overflow are refused at the end, by their size.
    with torch.autocast(passes[0].device.type, enabled=False), np.errstate(all="ignore"):
        for batches in data.at_sizes(sizes, batch_size, indices):
            for one, batch in zip(passes, batches, strict=True):
                one.add(batch.images)
            if progress:
                progress(passes[0].count, total)
    return [one.finish(data) for one in passes]


def _as_source(images: Tensor) -> Source:
    check_batch("data", images)
    if images.ndim != 4 or not images.numel():
        raise ValueError(f"data: has shape {list(images.shape)}. Give images [N, C, H, W].")
    low, high = images.detach().aminmax()
    if looks_like_pixels(images.shape[1], float(max(-low, high))):
        if 0 <= low < high:
            raise ValueError(
                "data: has no value below 0, as if in [0, 1]. Scale it with x * 2 - 1, or state "
                "its range with data.from_tensor(x, value_range=...)."
            )
        return from_tensor(images, layout="NCHW", value_range=(-1, 1))
    return from_tensor(images, layout="NCHW", scale=1)


def _native(x: Tensor) -> Any:
    """A CPU tensor as numpy: torch's threads spin after each operation, and starve the decoders."""
    return x.numpy() if x.is_cpu else x


class _Sample:
    """Up to `most` of `total` rows, evenly spaced, in one block so as not to fragment the heap."""

    def __init__(self, total: int, most: int, row_shape: Sequence[int]) -> None:
        self._stride, self._filled = -(-total // most), 0
        self._rows = np.empty((min(most, total), *row_shape), np.float32)

    def add(self, rows: Array, seen: int) -> None:
        chosen = rows[-seen % self._stride :: self._stride]
        self._rows[self._filled : self._filled + len(chosen)] = chosen
        self._filled += len(chosen)

    def rows(self) -> Tensor:
        return torch.from_numpy(self._rows[: self._filled])


class _Pass:
    """Merges batches into a count, a mean and a sum of squared deviations (Chan et al.)."""

    def __init__(self, total: int, device: torch.device) -> None:
        self.total, self.device, self.count, self.highest = total, device, 0, -math.inf
        self.extremes: dict[int, tuple[float, Array]] = {}

    def add(self, images: Tensor) -> None:
        transformed, pixels = dct(images.to(self.device)), images.numpy()
        corners = transformed[..., : LAYOUT_BAND + 1, : LAYOUT_BAND + 1].cpu().numpy()
        if not self.count:
            zeros = torch.zeros(2, *images.shape[1:], dtype=widest(self.device), device=self.device)
            self.mean, self.squares = _native(zeros)
            self.corners = _Sample(self.total, _MAX_CORNERS, corners.shape[1:])
            most = min(max(_EXAMPLE_VALUES // pixels[0].size, 4), 64)
            self.examples = _Sample(self.total, most, pixels.shape[1:])
        self.corners.add(corners, self.count)
        self.examples.add(pixels, self.count)
        self.highest = max(self.highest, float(pixels.max()))
        for sign in (-1, 1):
            brightness = sign * corners[:, 0, 0, 0]
            if sign not in self.extremes or brightness.max() > self.extremes[sign][0]:
                self.extremes[sign] = float(brightness.max()), pixels[brightness.argmax()].copy()

        coefficients, added = _native(transformed), len(images)
        mean = coefficients.mean(0)
        coefficients -= mean
        coefficients *= coefficients
        gap, share = mean - self.mean, added / (self.count + added)
        self.squares += coefficients.sum(0) + gap * gap * (self.count * share)
        self.mean += gap * share
        self.count += added

    def finish(self, source: Source) -> Spectrum:
        where = source.description
        if self.count < 2:
            raise ValueError(
                f"{where}: a diagnosis measures how images vary from one to the next, and "
                f"{'one image has no variance' if self.count else 'none could be read'}. Give it "
                "more; 100 is a good start."
            )
        mean, squares = (torch.as_tensor(x).cpu().double() for x in (self.mean, self.squares))
        power = squares / (self.count - 1)
        rms = float((power + mean**2).mean().sqrt().nan_to_num(math.inf, math.inf))
        if rms > (PIXEL_BOUND if source.holds_pixels else MAX_RMS):
            raise ValueError(
                f"{where}: the values have a root mean square of {rms:.3g}, far outside [-1, 1], "
                "which is the range that schedules are made for. Scale them as your trainer will, "
                "with value_range or scale."
            )
        if power.max() <= 1e-12 * (mean**2).max():
            raise ValueError(f"{where}: all {self.count} images are the same, so nothing varies.")
        if doubt := source.doubt_about_range(self.highest):
            raise ValueError(f"{where}: {doubt}")
        extremes = torch.from_numpy(np.stack([self.extremes[sign][1] for sign in (-1, 1)]))
        corners, examples = self.corners.rows().double(), self.examples.rows()
        return Spectrum(self.count, mean, power, corners, examples, extremes, source.holds_pixels)
