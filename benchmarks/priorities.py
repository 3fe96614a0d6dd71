"""Whether urgent work stays quick under load. It needs the test dependencies, and a manifest of short clips.

python -m benchmarks.priorities MANIFEST

Each load is held for a minute, beside a live socket and a client that uploads 5 s clips.
"""

import asyncio
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from openai import OpenAI

from asr.audio import SAMPLE_RATE
from benchmarks import realtime
from benchmarks.audio import encoded, samples_of
from benchmarks.harness import print_figures, run
from benchmarks.server_load import timed_post
from serving.manifest import read_manifest
from tests.servers import Server, wait_for
from tests.serving.http.calls import raw_post
from tests.serving.jobs.clients import ended, input_file, submit

CLIP_SECONDS = 5
UPLOAD_EVERY_SECONDS = 1.7  # so that uploads and live turns meet at every phase

Load = Callable[[], AbstractContextManager[dict[str, float]]]  # it adds its own figures to the dict


def main(manifest: Path, *, model: str = "tiny", seconds: int = 60) -> None:
    speech = [samples_of(row.audio) for row in read_manifest(manifest)]
    clips = [each[: CLIP_SECONDS * SAMPLE_RATE] for each in speech if len(each) >= CLIP_SECONDS * SAMPLE_RATE]
    running_speech = np.concatenate(speech)
    five_minutes, half_hour = (encoded(np.resize(running_speech, each * SAMPLE_RATE)) for each in (300, 1800))
    eleven_hours = encoded(np.resize(running_speech, 600 * SAMPLE_RATE), ".mp3")
    eleven_hours = eleven_hours[eleven_hours.index(b"\xff\xf3", 1000) :] * 66  # less the header with its length
    with (
        tempfile.TemporaryDirectory() as data,
        Server("--model", model, "--encoder-cache", 0, "--data-dir", data) as server,
    ):
        client = server.openai()
        loads: dict[str, Load] = {
            "idle": lambda: nullcontext({}),
            "a batch and long uploads": lambda: _batch_and_uploads(server, five_minutes, half_hour),
            "two batches": lambda: _two_batches(client, five_minutes, encoded(clips[0])),
            "far seeks that hang up": lambda: _far_seeks(server, eleven_hours),
        }
        idle_p95: dict[str, float] = {}
        for name, load in loads.items():
            with load() as figures:
                waits = _urgent_waits(server, clips, seconds)
            for kind, each in waits.items():
                p95 = float(np.percentile(each, 95))
                figures |= {f"{kind}_p95": p95, f"{kind}_over_idle": p95 / idle_p95.setdefault(kind, p95)}
            print_figures({"load": name} | figures)
            wait_for(server.is_idle)


def _urgent_waits(server: Server, clips: list[np.ndarray], seconds: int) -> dict[str, list[float]]:
    """Return the seconds that live turns and short uploads took. Every load gets the same clips."""
    turns = islice(cycle(clips), seconds // (CLIP_SECONDS + realtime.PAUSE_SECONDS))
    script = [realtime.Clip(encoded(each, rate=realtime.RATE).partition(b"data")[2][4:], "", 0, "") for each in turns]
    files = [encoded(each) for each in islice(cycle(clips[::-1]), int(seconds / UPLOAD_EVERY_SECONDS))]
    url, settings = f"{server.url.replace('http', 'ws')}/v1/realtime", {"turn_detection": None}
    with ThreadPoolExecutor(len(files) + 1) as pool:
        live = pool.submit(asyncio.run, realtime.talk(url, settings, script, 0))
        uploads = []
        for file in files:
            uploads.append(pool.submit(timed_post, server, file))
            time.sleep(UPLOAD_EVERY_SECONDS)
        return {"live": [wait for wait, _ in live.result()], "upload": [each.result()[0] for each in uploads]}


@contextmanager
def _long_batch(client: OpenAI, audio: bytes) -> Iterator[None]:
    file = client.files.create(file=("long.wav", audio), purpose="user_data")
    batch = submit(client, input_file({str(index): {"file_id": file.id} for index in range(40)}))
    yield
    assert client.batches.retrieve(batch.id).status == "in_progress", "the load ended first"
    ended(client, client.batches.cancel(batch.id))


@contextmanager
def _batch_and_uploads(server: Server, line: bytes, upload: bytes) -> Iterator[dict[str, float]]:
    with _long_batch(server.openai(), line), ExitStack() as uploads:
        for _ in range(4):
            uploads.enter_context(raw_post(server, upload))
        yield {}


@contextmanager
def _two_batches(client: OpenAI, long_line: bytes, short_line: bytes) -> Iterator[dict[str, float]]:
    def time_second_batch() -> float:
        time.sleep(10)
        file, started = client.files.create(file=("short.wav", short_line), purpose="user_data"), time.perf_counter()
        batch = ended(client, submit(client, input_file({name: {"file_id": file.id} for name in "abc"})))
        assert batch.request_counts.completed == 3
        return time.perf_counter() - started

    with _long_batch(client, long_line), ThreadPoolExecutor(1) as pool:
        second, figures = pool.submit(time_second_batch), {}
        yield figures
        figures["second_batch_seconds"] = second.result()


@contextmanager
def _far_seeks(server: Server, audio: bytes) -> Iterator[dict[str, float]]:
    """Every 15 s, two clients upload the file with a far `start`, and hang up a moment later."""
    is_over, freed_seconds = False, []

    def hang_up_again_and_again() -> None:
        while not is_over:
            with raw_post(server, audio, start="39000"), raw_post(server, audio, start="39000"):
                time.sleep(0.5)
            left_at = time.perf_counter()
            wait_for(lambda: not any(_size(path) >= len(audio) for path in server.temp_files))
            freed_seconds.append(time.perf_counter() - left_at)
            time.sleep(15)

    with ThreadPoolExecutor(1) as pool:
        clients, figures = pool.submit(hang_up_again_and_again), {}
        try:
            yield figures
        finally:
            is_over = True
        clients.result()
        figures["freed_within_seconds"] = max(freed_seconds)


def _size(path: Path) -> int:
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return 0


if __name__ == "__main__":
    run(main)
