"""Whole processes with a warm disk: `transcribe --help`, and one short clip beside a faster-whisper script.

python -m benchmarks.startup CLIP --model base --peer-model base
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from asr.core.settings import usable_cores
from benchmarks.contestants import peer_command, peer_request
from benchmarks.harness import run
from serving.manifest import Row

TRANSCRIBE = str(Path(sys.executable).with_name("transcribe"))
# An installed package has its bytecode, as the peer does. A checkout gets its own in the first round.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def seconds_for(command: list[str], standard_input: str) -> float:
    started = time.perf_counter()
    subprocess.run(command, input=standard_input, text=True, check=True, capture_output=True, env=ENVIRONMENT)
    return time.perf_counter() - started


def main(
    clip: Path, *, model: str = "auto", peer_model: str = "small", rounds: int = 5, peer_python: str = sys.executable
) -> None:
    """`peer_python` is for an environment without torch, which the peer would import and be slowed by."""
    peer = peer_command(peer_python, peer_model, workers=1, threads=usable_cores(), beam_size=1, batched=False)
    commands = {
        "transcribe --help": ([TRANSCRIBE, "--help"], ""),
        "Sayso": ([TRANSCRIBE, "--model", model, str(clip)], ""),
        "faster-whisper": (peer, peer_request([Row(0, clip, {})])),
    }
    _warm_up, *by_round = [[seconds_for(*each) for each in commands.values()] for _ in range(rounds + 1)]
    medians = {}
    for name, seconds in zip(commands, zip(*by_round, strict=True), strict=True):
        medians[name] = statistics.median(seconds)
        print(f"{name:<20}{medians[name]:6.2f} s ({min(seconds):.2f} to {max(seconds):.2f})")
    print(f"Sayso is {medians['faster-whisper'] / medians['Sayso']:.2f} times as fast")


if __name__ == "__main__":
    run(main)
