"""Runs one native function on several threads, which share out the work among themselves."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

# After each operation torch's OpenMP threads spin for a while, and a second pool would fight
# them for the cores. So where torch exposes that team, we borrow it.
_openmp = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
_pool = ThreadPoolExecutor(os.cpu_count())


def run_on_threads(function: Any, task: ctypes.Array[ctypes.c_int64], work: int) -> None:
    """Call the ctypes `function(task)` on torch's number of threads, and wait for them all.

    `work` is in values drawn. Small work is done before another thread could wake.
    """
    threads = torch.get_num_threads() if work >= (8_000 if _openmp else 200_000) else 1
    if threads == 1:
        function(task)
    elif _openmp:
        _openmp(function, task, threads, 0)
    else:
        helpers = [_pool.submit(function, task) for _ in range(min(threads - 1, work // 100_000))]
        try:
            function(task)
        finally:
            for helper in helpers:
                if not helper.cancel():
                    helper.result()


def _renew_after_fork() -> None:
    """A child inherits no threads, and would wait for ever on its parent's."""
    global _openmp, _pool
    _openmp, _pool = None, ThreadPoolExecutor(os.cpu_count())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_after_fork)
