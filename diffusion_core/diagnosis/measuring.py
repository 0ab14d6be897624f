"""The one pass over a dataset, in memory that does not depend on the number of images."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ..arguments import integer
from ..batches import check_batch
from ..coefficients import widest
from ..data import Source, from_tensor
from ..data.arrays import MAX_RMS, PIXEL_BOUND, looks_like_pixels
from ..data.picture import MAX_SIZE
from .spectrum import LAYOUT_BAND, Spectrum
from .transform import dct

DEFAULT_SAMPLE = 1000
MAX_SIZES = 16
_BATCH_VALUES = 2**21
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

    A tensor [N, C, H, W] is taken as it is. `progress` is told the images done and their total.
    """
    if isinstance(data, Tensor):
        device, data = device or data.device, _as_source(data)
    integer("number of sizes", len(sizes), 1, MAX_SIZES)
    largest = max(integer("sizes", data.size or 64 if s is None else s, 1, MAX_SIZE) for s in sizes)
    indices = None if sample is None else data.sample(integer("sample", sample, 2, 2**62), seed)
    total = len(data) if indices is None else len(indices)
    passes = [_Pass(total, torch.device(device or "cpu")) for _ in sizes]
    batch_size = min(max(_BATCH_VALUES // (3 * largest**2), 2), 64)
    with torch.no_grad(), torch.autocast(passes[0].device.type, enabled=False):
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
        return from_tensor(images, layout="NCHW", value_range=(-1, 1))
    return from_tensor(images, layout="NCHW", scale=1)


class _Pass:
    """Merges batches into a count, a mean and a sum of squared deviations (Chan et al.)."""

    def __init__(self, total: int, device: torch.device) -> None:
        self.total, self.device, self.count = total, device, 0
        self.mean = self.squares = torch.zeros((), dtype=widest(device), device=device)
        self.corners: list[Tensor] = []
        self.examples: list[Tensor] = []
        self.extremes: dict[int, tuple[float, Tensor]] = {}

    def add(self, images: Tensor) -> None:
        coefficients, added = dct(images.to(self.device)), len(images)
        corners = coefficients[..., : LAYOUT_BAND + 1, : LAYOUT_BAND + 1].cpu()
        self._keep(self.corners, corners, _MAX_CORNERS)
        self._keep(self.examples, images, min(max(_EXAMPLE_VALUES // images[0].numel(), 4), 64))
        for sign in (-1, 1):
            best, at = (sign * corners[:, 0, 0, 0]).max(0)
            if sign not in self.extremes or best > self.extremes[sign][0]:
                self.extremes[sign] = float(best), images[at].clone()

        mean = coefficients.mean(0)
        squares = coefficients.sub_(mean).square_().sum(0)
        gap, share = mean.to(self.mean.dtype) - self.mean, added / (self.count + added)
        self.squares = torch.addcmul(self.squares + squares, gap, gap, value=self.count * share)
        self.mean = self.mean.add(gap, alpha=share)
        self.count += added

    def _keep(self, kept: list[Tensor], values: Tensor, most: int) -> None:
        stride = -(-self.total // most)
        if len(chosen := values[-self.count % stride :: stride]):
            kept.append(chosen.clone())

    def finish(self, source: Source) -> Spectrum:
        where = source.description
        if self.count < 2:
            raise ValueError(
                f"{where}: a diagnosis measures how images vary from one to the next, and "
                f"{self.count} readable image has no variance. Give it more; 100 is a good start."
            )
        mean, power = self.mean.cpu().double(), self.squares.cpu().double() / (self.count - 1)
        rms = float((power + mean**2).mean().sqrt())
        if not rms <= (PIXEL_BOUND if source.holds_pixels else MAX_RMS):
            raise ValueError(
                f"{where}: the values have a root mean square of {rms:.3g}, far outside [-1, 1], "
                "which is the range that schedules are made for. Scale them as your trainer will, "
                "with value_range or scale."
            )
        if power.max() <= 1e-12 * (mean**2).max():
            raise ValueError(f"{where}: all {self.count} images are the same, so nothing varies.")
        extremes = torch.stack([self.extremes[sign][1] for sign in (-1, 1)])
        corners, examples = torch.cat(self.corners).double(), torch.cat(self.examples)
        return Spectrum(self.count, mean, power, corners, examples, extremes, source.holds_pixels)
