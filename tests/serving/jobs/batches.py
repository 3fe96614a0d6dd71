"""Running `transcribe batch`, and reading what it leaves."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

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


@contextmanager
def files_limited_to(size_bytes):
    """As on a full disk, a write takes what fits and then fails."""
    import resource  # which Windows lacks

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, limits[1]))
    try:
        with patch.object(sys, "dont_write_bytecode", True):  # or an import would leave half a .pyc behind
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
