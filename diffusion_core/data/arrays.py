"""Works out the layout and value range of arrays, and refuses to guess where they are unclear."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from .picture import Array, Picture
from .reading import Reading

PIXEL_BOUND = 1.25  # Resampling can push pixels a little past [-1, 1].
MAX_RMS = 10.0  # Even unscaled Stable Diffusion latents are under 8.


def as_array(values: Tensor | Array) -> Array:
    if isinstance(values, Tensor):
        values = values.detach().cpu()
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    if values.dtype.kind not in "biuf":
        raise ValueError(f"holds {values.dtype} values, not real numbers")
    return values


def find_layout(shape: Sequence[int], reading: Reading, *, is_bytes: bool = False) -> str:
    """The axes of a whole array, with N first if it holds several images."""
    if reading.layout is not None:
        if len(reading.layout) != len(shape):
            raise ValueError(f"layout: {reading.layout} does not fit shape {list(shape)}.")
        return reading.layout
    if len(shape) == 4:
        _, first, middle, last = shape
        leads = first < min(middle, last) and (first <= 4 or middle == last)
        trails = last < min(first, middle) and (last <= 4 or first == middle)
        if leads or trails:
            return "NCHW" if leads else "NHWC"
    # Fewer planes could be one latent's channels.
    if (
        len(shape) == 3
        and shape[0] > (4 if is_bytes else 32)
        and shape[2] > 4
        and shape[0] != shape[1]
    ):
        return "NHW"
    options = {2: "HW", 3: "NHW, CHW or HWC", 4: "NCHW or NHWC"}.get(len(shape))
    if options is None:
        raise ValueError(f"shape {list(shape)} is not a stack of images. Give 3 or 4 axes.")
    raise ValueError(f"the axes of shape {list(shape)} are unclear. Set layout to {options}.")


def settle_range(samples: Sequence[Array], reading: Reading) -> Reading:
    """The options with `value_range` set, for pixels, or `scale`, for latents."""
    if reading.value_range is not None or reading.scale is not None:
        return reading
    values = np.concatenate([sample.ravel() for sample in samples])
    kind = values.dtype
    values = values[np.isfinite(values)].astype(np.float64)
    if not values.size:
        raise ValueError("holds only NaN or infinity.")
    low, high = values.min(), values.max()
    if kind == np.bool_ or (kind == np.uint8 and high != 1):
        return replace(reading, value_range=(0, 1 if kind == np.bool_ else 255))
    if kind.kind != "f" or low >= 0 or np.sqrt(np.mean(values**2)) > MAX_RMS:
        raise ValueError(
            f"its {kind} values run from {low:.4g} to {high:.4g}, so their range is unclear. For "
            "pixels set value_range, such as [0,1] or [0,255]. For latents set scale, 1 for as is."
        )
    if looks_like_pixels(from_array(samples[0], reading).values.shape[2], max(-low, high)):
        return replace(reading, value_range=(-1, 1))
    return replace(reading, scale=1.0)


def looks_like_pixels(channels: int, largest: float) -> bool:
    return channels in (1, 3) and largest <= PIXEL_BOUND


def from_array(values: Array, reading: Reading) -> Picture:
    """One image, whose axes are the layout's without N."""
    axes = (reading.layout or "").removeprefix("N")
    if values.ndim != len(axes) or not values.size:
        raise ValueError(f"has shape {list(values.shape)}, which is not an image of layout {axes}")
    values = np.moveaxis(values, 0, 2) if axes == "CHW" else np.atleast_3d(values)
    bound = 1 / (reading.scale or 1)
    low, high = reading.value_range or (-bound, bound)
    return Picture(values.astype(np.float32), (low, high))
