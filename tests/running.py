"""Starts the command line, and reads what it leaves."""

import csv
import json
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, str(ROOT / "run.py")]
SMALL = ("num_images=1", "image_size=16", "experiment=marginal")


@dataclass
class Result:
    status: int
    out: str
    err: str
    folder: Path | None

    def ok(self):
        assert self.status == 0, self.err
        return self

    @property
    def words(self):
        return " ".join(self.out.split())

    @property
    def results(self):
        return read_json(self.ok().folder / "results.json")

    @property
    def manifest(self):
        return read_json(self.folder / "manifest.json")


def run_process(cwd, *arguments, **options):
    before = set(cwd.glob("outputs/*"))
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=280,
        **options,
    )
    folder = next(iter(set(cwd.glob("outputs/*")) - before), None)
    return Result(done.returncode, done.stdout, done.stderr, folder)


def read_json(path):
    return json.loads(path.read_text("utf-8"), parse_constant=pytest.fail)


def read_csv(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return found
