"""Whole runs and sweeps, each in a process of its own."""

import itertools
import time
from pathlib import Path

from .timing import compared, heading, race, row, run_python

_JOBS = 24


def main(scratch: Path) -> None:
    folders = (scratch / f"run{i}" for i in itertools.count())

    def run(*overrides: str) -> float:
        return run_python("run.py", *overrides, f"hydra.run.dir={next(folders)}")

    def sweep(jobs: int) -> float:
        return run_python("run.py", f"seed=range({jobs})", f"hydra.sweep.dir={next(folders)}", "-m")

    heading("Work", "Ours", "Peer", "Ratio", "Target")
    ours, peer = race(run, lambda: run_python("benchmarks/plain_script.py", scratch))
    compared("a default run; peer is a plain script", ours, peer, "1×")

    start = time.perf_counter()
    peak = sweep(_JOBS)
    middle = time.perf_counter()
    for seed in range(_JOBS):
        run(f"seed={seed}")
    compared(
        f"a sweep of {_JOBS} jobs; peer is {_JOBS} runs",
        middle - start,
        time.perf_counter() - middle,
        "3×",
    )

    heading("Work", "Result", "Target")
    row(
        f"peak memory, sweeps of 6 and {_JOBS} jobs",
        f"{sweep(6):.0f} and {peak:.0f} MB",
        "no growth",
    )
