"""Kill a batch of one long recording, and compare the run that resumes it with an unbroken one.

python -m benchmarks.resume prepare MANIFEST FOLDER
python -m benchmarks.resume whole FOLDER
python -m benchmarks.resume resume FOLDER WHOLE_SECONDS
"""

import shutil
import subprocess
import time
from itertools import cycle
from pathlib import Path

import numpy as np

from asr import SAMPLE_RATE, read_transcript
from benchmarks.audio import samples_of
from benchmarks.harness import run
from serving.manifest import read_manifest
from tests.serving.jobs import batches

RECORDING = "long.mp3"


def prepare(manifest: Path, folder: Path, hours: float = 2) -> None:
    """Join the recordings again and again, each time at another gain so that no window repeats. Needs ffmpeg."""
    (folder / "audio").mkdir(parents=True)
    parts = [samples_of(row.audio) for row in read_manifest(manifest)]
    source = f"-f f32le -ar {SAMPLE_RATE} -ac 1 -i - -t {hours * 3600}"
    command = ["ffmpeg", *f"-v error {source} -ar 44100 -b:a 64k -compression_level 9".split()]
    chance, seconds = np.random.default_rng(0), 0.0
    with subprocess.Popen([*command, folder / "audio" / RECORDING], stdin=subprocess.PIPE) as encoder:
        for part in cycle(parts):
            part = part[: round((hours * 3600 - seconds) * SAMPLE_RATE)]
            if not len(part):
                break
            encoder.stdin.write((part * chance.uniform(0.5, 1)).astype("<f4").tobytes())
            seconds += len(part) / SAMPLE_RATE


def whole(folder: Path, model: str = "base") -> None:
    shutil.rmtree(folder / "whole", ignore_errors=True)
    print(f"whole: {_seconds_to_finish(folder / 'audio', folder / 'whole', model):.1f} s")


def resume(folder: Path, whole_seconds: float, model: str = "base", share: float = 0.8) -> None:
    """Kill a run after this share of the whole one's time, and finish it."""
    output = folder / "resumed"
    shutil.rmtree(output, ignore_errors=True)
    with batches.start(folder / "audio", output, model=model, stderr=None) as process:
        time.sleep(share * whole_seconds)
        assert process.poll() is None, "the run ended before the kill"
        process.kill()
    [checkpoint] = output.glob(".sayso-checkpoints/*")
    print(f"killed at {share:.0%}, with a checkpoint of {checkpoint.stat().st_size / 10**6:.1f} MB")
    seconds = _seconds_to_finish(folder / "audio", output, model)
    print(f"resumed: {seconds:.1f} s, {seconds / whole_seconds:.2f} of the whole time")
    paths = [folder / name / f"{RECORDING}.json" for name in ("whole", "resumed")]
    first, second = map(read_transcript, paths)
    print(f"{len(first.text.split()):,} words; same text: {first.text == second.text}")
    print(f"same JSON, byte for byte: {paths[0].read_bytes() == paths[1].read_bytes()}")


def _seconds_to_finish(audio: Path, output: Path, model: str) -> float:
    started = time.monotonic()
    with batches.start(audio, output, model=model, stderr=None) as process:
        assert process.wait() == 0
    return time.monotonic() - started


if __name__ == "__main__":
    run(prepare, whole, resume)
