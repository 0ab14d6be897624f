import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from running import ROOT

from diffusion_core import ForwardDiffuser, gaussian_noise, training_batch

triton = pytest.importorskip("triton", reason="Triton is not made for this platform")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def test_interpreted_kernels_agree_with_the_cpu_s():
    environment = os.environ | {"TRITON_INTERPRET": "1", "PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("interpreted.py")],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.stdout == "agree\n", done.stderr


@pytest.mark.parametrize("architecture", [80, 90])
def test_every_launch_compiles_ahead_of_time(architecture, monkeypatch):
    """The real arguments go through Triton's own specialiser. Only the launch is left out."""
    from triton.backends.compiler import GPUTarget

    from diffusion_core.noise import cuda, dispatch

    driver = SimpleNamespace(
        get_current_device=lambda: f"sm_{architecture}",
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", architecture, 32),
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(dispatch, "kernels", lambda _: cuda)
    compiled = []
    for kernel in (cuda.mix_kernel, cuda.chain_kernel):
        monkeypatch.setattr(
            kernel,
            "run",
            lambda run=kernel.run, **given: compiled.append(run(**given | {"warmup": True})),
        )
    diffuser, images, points = (
        ForwardDiffuser(),
        torch.zeros(2, 3, 64, 64),
        torch.zeros(2).bfloat16(),
    )
    diffuser.q_sample(images, torch.tensor([1, 2]))
    diffuser.q_sample(images.double(), 1, images.double())
    diffuser.q_step(points, torch.tensor([1, 2]), seed=2**63 + 1, first_index=2**31)
    gaussian_noise((1, 50), 1, dtype=torch.float16)
    diffuser.trajectory(images.half(), [4])
    assert [f".target sm_{architecture}" in one.asm["ptx"] for one in compiled] == [True] * 5
    assert all(one.asm["cubin"] for one in compiled)
    assert "st.global.v4" in compiled[0].asm["ptx"]


@needs_gpu
def test_a_cuda_graph_draws_fresh_noise_on_each_replay():
    diffuser, x, graph = (
        ForwardDiffuser(),
        torch.zeros(8, 999, device="cuda"),
        torch.cuda.CUDAGraph(),
    )
    training_batch(diffuser, x), diffuser.trajectory(x, [9])
    with torch.cuda.graph(graph):
        outputs = training_batch(diffuser, x).x_t, diffuser.trajectory(x, [9])
    graph.replay()
    first = [output.clone() for output in outputs]
    graph.replay()
    assert not any(map(torch.equal, first, outputs))


@needs_gpu
def test_the_host_never_waits():
    diffuser, x = ForwardDiffuser(), torch.zeros(8, 999, device="cuda")

    def work():
        batch = training_batch(
            diffuser, x, target="velocity", weighting="min_snr", seed=1, iteration=0
        )
        return diffuser.q_step(batch.x_t, batch.t)

    expected = work().shape
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert work().shape == expected
    finally:
        torch.cuda.set_sync_debug_mode("default")
