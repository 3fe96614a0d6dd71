"""Running `transcribe batch`, and reading what it leaves."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from tests import recordings

COMMAND = [sys.executable, "-m", "serving.cli", "batch"]


def start(source, output, *flags, model="tiny", **keywords) -> subprocess.Popen:
    arguments = [*COMMAND, source, "--output-dir", output, "--model", model, *flags]
    return subprocess.Popen(list(map(str, arguments)), **{"stderr": subprocess.PIPE, "text": True} | keywords)


def copy_samples(folder: Path, samples: dict[str, str]) -> Path:
    for name, sample in samples.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(recordings.path(sample), folder / name)
    return folder


def write_manifest(path: Path, rows: list[dict]) -> Path:
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def results(output: Path) -> list[dict]:
    """Fails on a line that is not whole."""
    return [json.loads(line) for line in (output / "results.jsonl").read_bytes().splitlines()]


def count_lines(output: Path) -> int:
    path = output / "results.jsonl"
    return path.read_bytes().count(b"\n") if path.exists() else 0


def written_at(output: Path) -> dict[str, int]:
    """When each transcript in results.jsonl was written. One that is made again has a later time."""
    lines = results(output) if count_lines(output) else []
    paths = [line["transcript"] for line in lines if "transcript" in line]
    return {path: (output / path).stat().st_mtime_ns for path in paths}


def wait_until(condition: Callable[[], object], process: subprocess.Popen | None = None) -> None:
    deadline = time.monotonic() + 600  # only so that a fault cannot hang the tests
    while not condition():
        assert process is None or process.poll() is None, "the process ended first"
        assert time.monotonic() < deadline
        time.sleep(0.005)
