"""Prints each benchmark as a Markdown table."""

import argparse
import os
import platform
import tempfile
from pathlib import Path

import torch

from . import loading, noising, runs


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help="any of noising, loading and runs; else all")
    parser.add_argument("--photos", type=Path, help="a folder of JPEGs, in place of made-up ones")
    arguments = parser.parse_args()
    parts = arguments.parts or ["noising", "loading", "runs"]
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    print(
        f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}, {os.cpu_count()} cores, "
        f"{torch.get_num_threads()} threads, {gpu}, torch {torch.__version__}"
    )
    with tempfile.TemporaryDirectory() as scratch:
        if "loading" in parts:
            loading.main(Path(scratch), arguments.photos)
        if "runs" in parts:
            runs.main(Path(scratch))
    if "noising" in parts:  # Last, since it changes the allocator.
        noising.main()


if __name__ == "__main__":
    main()
