"""Run with TRITON_INTERPRET=1: compares the Triton kernels, run on the CPU, with numba's."""

import torch

from diffusion_core import ForwardDiffuser, gaussian_noise, training_batch
from diffusion_core.noise import cuda, dispatch

diffuser = ForwardDiffuser(20)


def work(shape, dtype):
    x = torch.linspace(-1, 1, torch.Size(shape).numel()).view(shape).to(dtype)
    t = torch.arange(shape[0]) % 20 + 1
    torch.manual_seed(0)
    return (
        gaussian_noise(shape, 2**64 - 3, first_index=2**32 - 1000, step=2**32 - 1, dtype=dtype),
        diffuser.q_sample(x, t - 1, seed=2**40 + 1),
        diffuser.q_sample(x, 7, x.flip(0)),
        diffuser.q_sample(x, 7),
        diffuser.q_step(x, t, seed=1),
        diffuser.trajectory(x, [5, 0, 2, 2], seed=1, first_index=3),
        diffuser.trajectory(x, [2]),
        *training_batch(diffuser, x, seed=1, iteration=5),
    )


for shape, dtype, tolerance in [
    ((2, 3, 29, 31), torch.float32, 5e-6),
    ((600, 3), torch.float32, 5e-6),
    ((5,), torch.float64, 5e-6),
    ((3, 50), torch.float16, 4e-3),
]:
    expected, kernels = work(shape, dtype), dispatch.kernels
    dispatch.kernels = lambda _: cuda
    torch.testing.assert_close(work(shape, dtype), expected, rtol=0, atol=tolerance)
    dispatch.kernels = kernels
print("agree")
