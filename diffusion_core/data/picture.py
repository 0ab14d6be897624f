"""A decoded image, and its way to a square tensor: resize, turn upright, crop, colour, scale."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate

Array = NDArray[Any]
MAX_SIZE = 4096
_LONGEST = 16  # A longer strip is cut down before it is resized.
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)

# EXIF orientation -> (swap the axes, then row step, column step)
_ORIENTATIONS = {
    2: (False, 1, -1), 3: (False, -1, -1), 4: (False, -1, 1), 5: (True, 1, 1),
    6: (True, 1, -1), 7: (True, -1, -1), 8: (True, -1, 1),
}  # fmt: skip


@dataclass(frozen=True)
class Picture:
    """`values` is uint8 or float32 [H, W, C], as stored."""

    values: Array
    value_range: tuple[float, float]
    reduction: int = 1  # How many times smaller than the original a JPEG was decoded.
    original: tuple[int, int] | None = None
    orientation: int = 1
    to_srgb: Callable[[Array], Array] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width as stored."""
        return self.original or self.values.shape[:2]

    def render(self, size: int | None, channels: int | None) -> Array:
        """float32 [C, size, size], with `value_range` at [-1, 1]. No size keeps the shape."""
        values = self.values if size is None else self._resized(size)
        swap, down, across = _ORIENTATIONS.get(self.orientation, (False, 1, 1))
        values = (values.swapaxes(0, 1) if swap else values)[::down, ::across]
        if size is not None:
            top, left = (round((side - size) / 2) for side in values.shape[:2])
            values = values[top : top + size, left : left + size]
        if self.to_srgb:
            values = self.to_srgb(values)
        low, high = self.value_range
        image = values.transpose(2, 0, 1).astype(np.float32, order="C")
        image -= (low + high) / 2
        image /= (high - low) / 2
        if channels == 1 and len(image) == 3:
            return np.einsum("c,chw->hw", _LUMA, image)[None]  # type: ignore[no-any-return]
        return image.repeat(3, 0) if channels == 3 and len(image) == 1 else image

    def _resized(self, size: int) -> Array:
        """The short side at `size`, by antialiased bilinear filtering, as torchvision does it."""
        values, shape, short = self.values, self.shape, min(self.shape)
        if short == size and self.reduction == 1:
            return values
        if max(shape) > _LONGEST * short:
            top, left = (
                max(side - _LONGEST * min(values.shape[:2]), 0) // 2 for side in values.shape[:2]
            )
            values = values[top : -top or None, left : -left or None]
            shape = (values.shape[0] * self.reduction, values.shape[1] * self.reduction)
        height, width = wanted = [size * side // min(shape) for side in shape]
        # A reduced JPEG's last row and column are partial, so its shape does not give the scale.
        scales = [
            new * self.reduction / old * (1 + 1e-9) for new, old in zip(wanted, shape, strict=True)
        ]
        batch = torch.from_numpy(values)[None].permute(0, 3, 1, 2)
        resized = interpolate(batch, scale_factor=scales, mode="bilinear", antialias=True)
        if resized.is_floating_point():  # Rounding can carry an average past what was averaged.
            resized.numpy().clip(values.min(), values.max(), out=resized.numpy())
        return resized[0].permute(1, 2, 0).numpy()[:height, :width]


def to_display(x: Tensor) -> Tensor:
    """[-1, 1] to uint8 0..255, of the same shape. This is the only place that clips."""
    if not isinstance(x, Tensor) or not x.is_floating_point():
        raise TypeError("x: expected a float tensor with values about [-1, 1].")
    return (x.detach().float() * 127.5 + 127.5).round_().clamp_(0, 255).to(torch.uint8)
