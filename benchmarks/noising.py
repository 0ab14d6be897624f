"""Noising, trajectories and training batches against diffusers and plain torch."""

import ctypes
import platform
from collections.abc import Sequence
from typing import Any

import torch
from diffusers import DDPMScheduler
from torch import Tensor

from diffusion_core import ForwardDiffuser, schedules, training_batch

from .timing import compared, duration, heading, race

BATCHES = [(128, 3, 32, 32), (64, 3, 64, 64), (16, 4, 128, 128), (32, 3, 256, 256)]
ODD_SHAPES = [(7, 3, 37, 53), (2, 16, 5, 30, 45), (100_000, 2), (100_000,), (4, 2)]


def main() -> None:
    _keep_freed_memory()
    for device in ["cpu", "cuda"][: 1 + torch.cuda.is_available()]:
        heading(f"Work on {device}", "Ours", "Peer", "Ratio", "Target", "Plain copy")
        _Contest(device).run()


def _keep_freed_memory() -> None:
    """By chance, glibc unmaps the peer's temporaries, which makes it look up to 20 times slower."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)


class _Contest:
    def __init__(self, device: str) -> None:
        self.device, self.on_cpu = device, device == "cpu"
        self.ours, self.peer = ForwardDiffuser(schedule="linear", device=device), DDPMScheduler()

    def run(self) -> None:
        for shape in BATCHES:
            self.noise(self.batch(shape), "5×" if self.on_cpu else "2×")
        self.noise(self.batch((1, 3, 64, 64)), "2×")
        for shape in BATCHES:
            self.noise(self.batch(shape), "2×", given=True)
        odd = [self.batch(shape) for shape in ODD_SHAPES]
        x = self.batch(BATCHES[1])
        for one in (x.half(), x.bfloat16(), x.to(memory_format=torch.channels_last), *odd):
            self.noise(one, "1×")
            self.noise(one, "1×", given=True)
        for count in (1, 16):
            self.trajectory(self.batch((count, 3, 64, 64)))
        for shape in BATCHES:
            self.training(self.batch(shape), "noise")
        self.training(x, "velocity")
        if self.on_cpu:
            ours, peer = race(
                lambda: schedules.cosine(10**6),
                lambda: DDPMScheduler(10**6, beta_schedule="squaredcos_cap_v2"),
                rounds=3,
            )
            compared("build cosine, a million steps", ours, peer, "under 1 s", "")

    def batch(self, shape: Sequence[int]) -> Tensor:
        return torch.rand(shape, device=self.device) * 2 - 1

    def report(self, work: str, x: Tensor, target: str, ours: Any, peer: Any) -> None:
        name = "×".join(map(str, x.shape))
        name += "" if x.dtype == torch.float32 else f" {str(x.dtype).removeprefix('torch.')}"
        name += "" if x.is_contiguous() else " channels-last"
        *times, copy = race(ours, peer, x.clone)
        compared(f"{work}, {name}", times[0], times[1], target, duration(copy))

    def noise(self, x: Tensor, target: str, *, given: bool = False) -> None:
        index = torch.randint(1000, x.shape[:1], device=self.device)
        t, noise = index + 1, torch.randn_like(x) if given else None
        self.report(
            "noise given" if given else "draw and noise", x, target,
            lambda: self.ours.q_sample(x, t, noise),
            lambda: self.peer.add_noise(x, torch.randn_like(x) if noise is None else noise, index),
        )  # fmt: skip

    def trajectory(self, x0: Tensor) -> None:
        betas, stops = self.peer.betas.to(self.device), [25, 100, 250, 500, 750, 1000]

        def textbook() -> Tensor:
            x, frames = x0, []
            for t in range(1000):
                x = torch.sqrt(1 - betas[t]) * x + torch.sqrt(betas[t]) * torch.randn_like(x)
                if t + 1 in stops:
                    frames.append(x)
            return torch.stack(frames)

        target = "10×" if self.on_cpu else "50×"
        self.report("1,000 steps", x0, target, lambda: self.ours.trajectory(x0, stops), textbook)

    def training(self, x: Tensor, target: str) -> None:
        def with_diffusers() -> tuple[Tensor, ...]:
            index, noise = torch.randint(1000, x.shape[:1], device=self.device), torch.randn_like(x)
            x_t = self.peer.add_noise(x, noise, index)
            alpha_bar = self.peer.alphas_cumprod[index]
            snr = alpha_bar / (1 - alpha_bar)
            if target == "noise":
                return x_t, noise, snr.clamp(max=5) / snr
            return x_t, self.peer.get_velocity(x, noise, index), snr.clamp(max=5) / (snr + 1)

        self.report(
            f"training batch ({target})", x, "5×" if self.on_cpu else "",
            lambda: training_batch(self.ours, x, target=target, weighting="min_snr"),
            with_diffusers,
        )  # fmt: skip
