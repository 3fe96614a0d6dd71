"""Two programs that were written for faster-whisper, as they are and with their import redirected.

pip install whisper-ctranslate2 wyoming-faster-whisper
python -m benchmarks.drop_in SPEECH_FOLDER --model base

Both sides load the same CTranslate2 folder in int8, and keep the programs' own defaults, such as five beams.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from asr.audio import SAMPLE_RATE
from asr.core.settings import usable_cores
from benchmarks.audio import samples_of
from benchmarks.contestants import peer_command
from benchmarks.harness import run
from serving.evaluation.wer import count_errors, error_rate
from serving.manifest import Row, read_manifest
from tests.servers import wait_for

LAUNCHERS = {"faster-whisper": [], "Sayso": [sys.executable, "-m", "asr.faster_whisper"]}


def whisper_ctranslate2(launcher: list[str], model: str, rows: Sequence[Row], scratch: Path) -> tuple[float, list[str]]:
    """Time the whole process, loading included."""
    flags = ["--model_directory", model, "--compute_type", "int8", "--threads", str(usable_cores()), "--language", "en"]
    flags += ["--output_dir", str(scratch), "--output_format", "txt"]
    started = time.perf_counter()
    command = [*launcher, "whisper-ctranslate2", *(str(row.audio) for row in rows), *flags]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started, [(scratch / f"{row.audio.stem}.txt").read_text() for row in rows]


def wyoming(launcher: list[str], model: str, rows: Sequence[Row], scratch: Path) -> tuple[float, list[str]]:
    """Time one clip after another, on a warm server."""
    socket = scratch / "socket"
    flags = ["--model", model, "--compute-type", "int8", "--cpu-threads", str(usable_cores()), "--language", "en"]
    flags += ["--uri", f"unix://{socket}", "--data-dir", str(scratch), "--beam-size", "5"]
    flags += ["--stt-library", "faster-whisper"]
    clips = [(samples_of(row.audio).clip(-1, 1) * 32767).astype("<i2").tobytes() for row in rows]
    with subprocess.Popen([*launcher, "wyoming-faster-whisper", *flags], stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(socket.exists, 120)
            asyncio.run(_ask(socket, clips[0][: 2 * SAMPLE_RATE]))
            started = time.perf_counter()
            texts = [asyncio.run(_ask(socket, clip)) for clip in clips]
            return time.perf_counter() - started, texts
        finally:
            server.kill()


async def _ask(socket: Path, pcm: bytes) -> str:
    from wyoming.asr import Transcribe, Transcript
    from wyoming.audio import AudioChunk, AudioStart, AudioStop
    from wyoming.client import AsyncClient

    shape = SAMPLE_RATE, 2, 1
    async with AsyncClient.from_uri(f"unix://{socket}") as client:
        for message in (Transcribe(language="en"), AudioStart(*shape), AudioChunk(*shape, pcm), AudioStop()):
            await client.write_event(message.event())
        return Transcript.from_event(await client.read_event()).text


def main(folder: Path, *, model: str = "base", every: int = 4) -> None:
    converted = json.loads(peer_command(sys.executable, model)[-1])["folder"]
    long, short = (list(read_manifest(folder / f"{name}.jsonl", ["text"])) for name in ("long", "short"))
    with tempfile.TemporaryDirectory() as scratch:  # so that Sayso's first start, which quantises, is not timed
        whisper_ctranslate2(LAUNCHERS["Sayso"], converted, short[:1], Path(scratch))
    for program, rows in ((whisper_ctranslate2, long), (wyoming, short[::every])):
        seconds = {}
        for name, launcher in LAUNCHERS.items():
            with tempfile.TemporaryDirectory() as scratch:
                seconds[name], texts = program(launcher, converted, rows, Path(scratch))
            errors = [count_errors(row.fields["text"], text, "en") for row, text in zip(rows, texts, strict=True)]
            print(f"{program.__name__:<20}{name:<16}{seconds[name]:6.1f} s   WER {error_rate(errors):.2f}", flush=True)
        print(f"{program.__name__:<20}{seconds['faster-whisper'] / seconds['Sayso']:.2f} times as fast")


if __name__ == "__main__":
    run(main)
