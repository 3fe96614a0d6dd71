"""Sayso and its peers behind one interface. Each runs in its own process, and is given files by path."""

import io
import json
import os
import socket
import subprocess
import sys
import wave
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2

from asr.audio import SAMPLE_RATE
from asr.kernels.cpu.target import TARGET_VARIABLE
from asr.loading import disk_cache
from asr.loading.hub import find_model
from benchmarks.audio import samples_of
from serving.manifest import Row
from tests.servers import ROOT, Server


@dataclass(frozen=True)
class Contestant:
    name: str
    pid: int
    transcribe: Callable[[Sequence[Row]], list[str]]


@contextmanager
def sayso(
    model: str, clients: int, beam_size: int | None, checkout: Path = ROOT, flags: Sequence[str] = ()
) -> Iterator[Contestant]:
    """Through HTTP, with default options and with the encoder cache unable to hit."""
    variables = {name: value for name, value in os.environ.items() if name == TARGET_VARIABLE}
    variables["TRANSCRIBE_CACHE_DIR"] = str(disk_cache.folder())
    if checkout != ROOT:  # or the two would prepare the model in turn, each over the other's copy
        variables |= {
            "TRANSCRIBE_CACHE_DIR": str(disk_cache.folder() / "benchmark" / checkout.name),
            "PYTHONPATH": str(checkout),
        }
    with (
        Server(
            "--model", model, "--device", "cpu", "--encoder-cache", "0", *flags, environment=variables, cwd=checkout
        ) as server,
        ThreadPoolExecutor(clients) as pool,
    ):

        def post(row: Row) -> str:
            form = {"language": row.fields.get("language") or "", "beam_size": beam_size}
            reply = server.http.post(
                "/v1/audio/transcriptions", data=form, files={"file": row.audio.read_bytes()}, timeout=None
            )
            return reply.raise_for_status().json()["text"]

        name = " ".join([f"{'Sayso' if checkout == ROOT else checkout.name}, {clients} at once", *flags])
        yield Contestant(name, server.process.pid, lambda rows: list(pool.map(post, rows)))


def beside_a_busy_process(contestant: Contestant) -> Contestant:
    def transcribe(rows: Sequence[Row]) -> list[str]:
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                return contestant.transcribe(rows)
            finally:
                busy.kill()

    return Contestant(f"{contestant.name}, busy", contestant.pid, transcribe)


def peer_command(python: str, model: str, **settings: Any) -> list[str]:
    """The peer gets the same published weights, converted by its own converter."""
    if "folder" not in settings:
        settings["folder"] = str(_ctranslate2_folder(model))
    return [python, str(Path(__file__).with_name("peer.py")), json.dumps(settings)]


def _ctranslate2_folder(model: str) -> Path:
    source = find_model(model)
    folder = disk_cache.folder() / "benchmark" / source.name
    if not (folder / "tokenizer.json").exists():
        converter = [sys.executable, "-m", "ctranslate2.converters.transformers", "--force", "--quantization", "int8"]
        copied = ["--copy_files", "tokenizer.json", "preprocessor_config.json"]
        subprocess.run(
            [*converter, "--model", source, "--output_dir", folder, *copied], check=True, capture_output=True
        )
    return folder


def peer_request(rows: Sequence[Row]) -> str:
    return json.dumps([{"audio": str(row.audio), "language": row.fields.get("language") or None} for row in rows])


@contextmanager
def peer_results(
    python: str, model: str, workers: int, threads: int, beam_size: int, batched: bool, **other: str
) -> Iterator[tuple[int, Callable[[Sequence[Row]], list[dict[str, str]]]]]:
    """Yield the peer's process id, and a function that returns each file's text and language."""
    command = peer_command(
        python, model, workers=workers, threads=threads, beam_size=beam_size, batched=batched, **other
    )
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def results(rows: Sequence[Row]) -> list[dict[str, str]]:
            print(peer_request(rows), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield process.pid, results


@contextmanager
def faster_whisper(
    python: str, model: str, workers: int, threads: int, beam_size: int, batched: bool
) -> Iterator[Contestant]:
    with peer_results(python, model, workers, threads, beam_size, batched) as (pid, results):
        name = f"faster-whisper {'batched' if batched else f'{workers}x{threads}'}"
        yield Contestant(name, pid, lambda rows: [each["text"] for each in results(rows)])


@contextmanager
def openvino(python: str, folder: Path, workers: int, threads: int, beam_size: int) -> Iterator[Contestant]:
    other = {"engine": "OpenVINO", "folder": str(folder)}
    with peer_results(python, "", workers, threads, beam_size, False, **other) as (pid, results):
        yield Contestant(f"OpenVINO {workers}x{threads}", pid, lambda rows: [each["text"] for each in results(rows)])


@contextmanager
def whisper_cpp(model_file: Path, threads: int, beam_size: int) -> Iterator[Contestant]:
    """Its `whisper-server`, which must be on the PATH, takes one file at a time. We decode the audio for it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["whisper-server", "--model", model_file, "--host", "127.0.0.1", "--port", port, "--threads", threads]
    form = {"beam_size": beam_size, "response_format": "json"}

    def post(row: Row) -> str:
        with wave.open(file := io.BytesIO(), "wb") as writer:
            writer.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
            writer.writeframes((samples_of(row.audio).clip(-1, 1) * 32767).astype("<i2").tobytes())
        fields = form | {"language": row.fields.get("language") or "auto"}
        reply = client.post("/inference", data=fields, files={"file": file.getvalue()})
        return reply.raise_for_status().json()["text"].replace("\n", "")

    waiting = httpx2.HTTPTransport(retries=8)  # for it to load
    with (
        subprocess.Popen(map(str, command), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", transport=waiting, timeout=None) as client,
    ):
        try:
            yield Contestant("whisper.cpp", process.pid, lambda rows: list(map(post, rows)))
        finally:
            process.kill()
