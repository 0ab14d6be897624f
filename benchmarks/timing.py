"""Measures contenders in turns, so that a noisy machine slows them alike."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

ROOT = Path(__file__).parents[1]


def race(*contenders: Callable[[], object], rounds: int = 7, seconds: float = 0.06) -> list[float]:
    """Each contender's median seconds per call, after a call to warm it up."""
    times: list[list[float]] = [[] for _ in contenders]
    for contender in contenders:
        contender()
    for _ in range(rounds):
        for contender, found in zip(contenders, times, strict=True):
            start, calls = _now(), 0
            while not calls or time.perf_counter() - start < seconds:
                contender()
                calls += 1
            found.append((_now() - start) / calls)
    return [statistics.median(found) for found in times]


def run_python(*arguments: object) -> float:
    """Run Python in the repository, and return its peak memory in MB."""
    # A child starts with its parent's peak, so a small process goes between.
    between = (
        "import resource, subprocess, sys\n"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)\n"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-S", "-c", between, sys.executable, *map(str, arguments)]
    peak = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    return int(peak) / (1e6 if sys.platform == "darwin" else 1e3)


def heading(*columns: str) -> None:
    print()
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def compared(work: str, ours: float, peer: float, target: str, *more: str) -> None:
    row(work, duration(ours), duration(peer), f"{peer / ours:.1f}×", target, *more)


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def _now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()
