"""Memory, time and drift on hours of audio: one clip over and over in an MP3, at two lengths. Needs Linux and ffmpeg.

python -m benchmarks.hours CLIP --model base --minutes 18 180
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from asr.audio import SAMPLE_RATE
from benchmarks.audio import samples_of
from benchmarks.harness import run

PAUSE_SECONDS = 1.0
EDGE_SECONDS = 0.4  # each copy's words are looked for from this long before it


def measure(clip: Path, minutes: float, model: str, folder: Path) -> None:
    samples = np.concatenate([samples_of(clip), np.zeros(int(PAUSE_SECONDS * SAMPLE_RATE), np.float32)])
    period = len(samples) / SAMPLE_RATE
    copies = round(minutes * 60 / period)
    samples.tofile(raw := folder / "copy.raw")
    source = ["-stream_loop", str(copies - 1), "-f", "f32le", "-ar", str(SAMPLE_RATE), "-i", raw]
    subprocess.run(["ffmpeg", "-v", "error", "-y", *source, "-b:a", "32k", folder / "long.mp3"], check=True)

    flags = ["--model", model, "--word-timestamps", "--output-format", "json", "--output-dir", folder]
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "serving.cli", folder / "long.mp3", *flags])
    peak_bytes = os.wait4(process.pid, 0)[2].ru_maxrss * 1024
    seconds = time.perf_counter() - started

    words = [word for each in json.loads((folder / "long.json").read_bytes())["segments"] for word in each["words"]]
    by_copy: list[list[float]] = [[] for _ in range(copies + 1)]
    for word in words:
        copy = int((word["end"] + EDGE_SECONDS) / period)
        by_copy[copy].append(word["end"] - copy * period)
    print(
        f"{minutes:g} minutes: {seconds:.1f} s, peak {peak_bytes / 1e6:.0f} MB, {len(words) / copies:.2f} words a copy"
    )
    for name, ends in (("first", by_copy[0]), ("last", by_copy[copies - 1])):
        print(f"  the {name} copy has {len(ends)} words, ending from {ends[0]:.2f} s to {ends[-1]:.2f} s into it")


def main(clip: Path, *, model: str = "base", minutes: tuple[float, ...] = (18, 180)) -> None:
    for length in minutes:
        with tempfile.TemporaryDirectory() as folder:
            measure(clip, length, model, Path(folder))


if __name__ == "__main__":
    run(main)
