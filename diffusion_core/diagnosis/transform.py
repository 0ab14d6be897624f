"""The orthonormal DCT-II over channels, height and width, and its radial frequencies."""

import functools
import math

import numpy as np
import torch
from torch import Tensor


def dct(x: Tensor, *, inverse: bool = False) -> Tensor:
    """Transform the last three axes of float32 x. White noise stays white, with variance 1."""
    if not x.is_cpu:
        return _by_products(x, inverse)
    from scipy import fft  # On a CPU, an FFT is three times faster than the products.

    mixed = np.einsum(
        "dc,...chw->...dhw", _basis(x.shape[-3], x.device, inverse).numpy(), x.numpy()
    )
    run, workers = fft.idctn if inverse else fft.dctn, torch.get_num_threads()
    return torch.from_numpy(
        run(mixed, axes=(-2, -1), norm="ortho", overwrite_x=True, workers=workers)
    )


def frequencies(height: int, width: int) -> Tensor:
    """int64 [H, W]: k = round(sqrt(u^2 + v^2)), in half cycles across the image."""
    u, v = (torch.arange(n, dtype=torch.float64, device="cpu") for n in (height, width))
    return torch.hypot(u[:, None], v).round().long()


def low_pass(x: Tensor, cutoff: int) -> Tensor:
    """x without the frequencies above `cutoff`. A cutoff of -1 leaves nothing."""
    return dct(dct(x) * (frequencies(*x.shape[-2:]) <= cutoff).to(x.device), inverse=True)


def _by_products(x: Tensor, inverse: bool) -> Tensor:
    channels, height, width = (_basis(n, x.device, inverse) for n in x.shape[-3:])
    return (channels @ (height @ x @ width.T).flatten(-2)).view(x.shape)


@functools.lru_cache(32)
def _basis(size: int, device: torch.device, inverse: bool) -> Tensor:
    index = torch.arange(size, dtype=torch.float64, device="cpu")
    basis = torch.cos(math.pi / size * index[:, None] * (index + 0.5)) * math.sqrt(2 / size)
    basis[0] /= math.sqrt(2)
    return (basis.T if inverse else basis).float().contiguous().to(device)
