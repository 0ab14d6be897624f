"""Draws and mixes noise with the device's kernel, or with torch where a kernel cannot serve.

`scales` holds rows of (a, sigma): one row, or one for each image.
"""

import functools
import os
import shutil
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from .addresses import Address

FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
_CPU = torch.device("cpu")


@functools.cache
def kernels(device: torch.device) -> ModuleType | None:
    """The module whose kernels serve this device, imported when first needed."""
    if device.type == "cpu":
        return import_module(".cpu", __package__)
    if device.type == "cuda" and find_spec("triton"):
        # Triton builds its launcher with a C compiler, which slim containers lack.
        compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
        if compiler and torch.cuda.get_device_capability(device) >= (8, 0):
            return import_module(".cuda", __package__)
    return None


def draw(shape: Sequence[int], where: Address, device: torch.device, dtype: torch.dtype) -> Tensor:
    """The noise at an address."""
    if not _tracing():
        return draw_eagerly(shape, where, device, dtype)
    if where.seed is None and device.type != "cpu":
        return torch.randn(shape, device=device, dtype=dtype)  # A compiler fuses its own draw.
    step, steps = (0, where.step) if isinstance(where.step, Tensor) else (where.step, None)
    noise: Tensor = torch.ops.diffusion_core.draw(
        shape, *_seed_operands(where), where.first_index, step, steps, where.purpose, device, dtype
    )
    return noise


def mix(x: Tensor, scales: Tensor, noise: Tensor | Address, kept: Tensor | None = None) -> Tensor:
    """a x + sigma noise. Noise that is drawn here is also written to `kept`, if given."""
    where, given = (noise, None) if isinstance(noise, Address) else (None, noise)
    fits = not _tracing() and (given is None or (given.dtype == x.dtype and _is_plain(given)))
    module = kernels(x.device) if fits and _is_plain(x) else None
    if module is None:
        if isinstance(noise, Address):
            noise = draw(x.shape, noise, x.device, scales.dtype)
            if kept is not None:
                kept.copy_(noise)
        a, sigma = scales.view(-1, 2, *[1] * (x.ndim - 1)).unbind(1)
        return torch.addcmul(a * x, sigma, noise).to(x.dtype)
    if given is not None and x.stride() == given.stride() and _is_channels_last(x):
        out = torch.empty_like(x)  # Each image is still one block, and its order does not matter.
        module.mix(x, scales, given, None, out)
        return out
    out = torch.empty_like(x, memory_format=torch.contiguous_format)
    module.mix(x.contiguous(), scales, kept if given is None else given.contiguous(), where, out)
    return out.contiguous(memory_format=torch.channels_last) if _is_channels_last(x) else out


def chain(x: Tensor, scales: Tensor, timesteps: Sequence[int], where: Address) -> Tensor:
    """The frames at `timesteps` of x <- a_t x + sigma_t noise_t, with row t - 1 of `scales`."""
    if torch.compiler.is_compiling():  # Or it would unroll every step into the graph.
        result: Tensor = torch.ops.diffusion_core.chain(
            x, scales, timesteps, *_seed_operands(where), where.first_index
        )
        return result
    stops = sorted((t, frame) for frame, t in enumerate(timesteps))
    module = kernels(x.device) if not _tracing() and _is_plain(x) else None
    if module is not None and stops:
        out = x.new_empty((len(stops), *x.shape))
        table = torch.tensor(stops, device=_CPU).to(x.device, non_blocking=True)
        module.chain(x.contiguous(), scales, table, where, out)
        return out
    frames, state, reached = {}, x.to(scales.dtype), 0
    for stop, _ in stops:
        for t in range(reached + 1, stop + 1):
            state = mix(state, scales[t - 1 : t], where._replace(step=t))
        frames[stop], reached = state.to(x.dtype), stop
    return torch.stack([frames[t] for t in timesteps]) if stops else x.new_empty((0, *x.shape))


def is_differentiated(x: Tensor) -> bool:
    """Whether autograd follows x, backward or forward."""
    if x.requires_grad and torch.is_grad_enabled():
        return True
    return unpack_dual(x).tangent is not None  # type: ignore[no-untyped-call]


def draw_eagerly(
    shape: Sequence[int], where: Address, device: torch.device, dtype: torch.dtype
) -> Tensor:
    module = kernels(device)
    if module is not None:
        out = torch.empty(shape, device=device, dtype=dtype)
        if out.numel():
            module.mix(None, None, out, where, out)
        return out
    if where.seed is None or device.type == "meta":
        return torch.randn(shape, device=device, dtype=dtype)
    if isinstance(where.step, Tensor):
        where = where._replace(step=where.step.cpu())
    return draw_eagerly(shape, where, _CPU, dtype).to(device, non_blocking=device.type == "cuda")


def _tracing() -> bool:
    """Whether torch must see each operation: under `torch.compile` or a `torch.func` transform."""
    return torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active()


def _is_plain(x: Tensor) -> bool:
    """Whether a kernel may read this tensor's memory behind torch's back."""
    return not (type(x) is not Tensor or is_differentiated(x) or x.is_neg() or not x.numel())


def _is_channels_last(x: Tensor) -> bool:
    return not x.is_contiguous() and x.is_contiguous(memory_format=torch.channels_last)


def _seed_operands(where: Address) -> tuple[int, Tensor | None]:
    """A compiler may merge or repeat pure operators, so a random seed is drawn outside ours."""
    return where.seed or 0, torch.randint(2**62, (), device=_CPU) if where.seed is None else None
