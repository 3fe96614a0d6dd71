"""The server under load, on loopback. It needs the test dependencies, and a manifest of clips of a few seconds each.

python -m benchmarks.server_load storm MANIFEST
python -m benchmarks.server_load overtake MANIFEST
"""

import math
import multiprocessing
import random
import select
import socket
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle, islice
from multiprocessing.connection import Connection
from pathlib import Path

import httpx2
import numpy as np
import psutil

from asr.audio import SAMPLE_RATE
from asr.core import memory
from benchmarks.audio import encoded, samples_of
from benchmarks.harness import print_figures, run, timed
from serving.manifest import read_manifest
from tests.servers import Server, wait_for
from tests.serving.http.calls import events_of, post, raw_post

CONTAINERS = (".flac", ".wav", ".mp3", ".webm", ".m4a")
REPLIES = ({}, {"stream": "true"}, {"response_format": "text"}, {"response_format": "verbose_json"})
MIX = {"good": 57, "hangs up": 33, "corrupt": 10}
HEALTH_EVERY_SECONDS = 0.05


def timed_post(server: Server, audio: bytes, **fields: str) -> tuple[float, str]:
    return timed(lambda: post(server, audio, **fields).raise_for_status().json()["text"])


def storm(manifest: Path, *, model: str = "base", rounds: int = 5, clips: int = 25) -> None:
    """100 uploads at once, again and again. A good one must get the text that it gets alone, or a 429."""
    rows = islice(read_manifest(manifest), clips)
    files = [encoded(samples_of(row.audio), suffix) for row, suffix in zip(rows, cycle(CONTAINERS))]
    # No encoder cache, so that a repeated clip is as much work as a new one; a queue short enough to overflow.
    with Server("--model", model, "--encoder-cache", 0, "--max-queued", 40) as server:
        texts = [timed_post(server, file)[1] for file in files]
        _print_idle_state("before", server)
        for index in range(rounds):
            dice = random.Random(index)
            kinds = dice.sample(list(MIX), counts=MIX.values(), k=100)
            started = time.perf_counter()
            with _watching_health(server) as health_seconds, ThreadPoolExecutor(len(kinds)) as pool:
                clients = [
                    pool.submit(_client, server, kind, file, text, random.Random(dice.random()))
                    for kind, (file, text) in zip(kinds, cycle(zip(files, texts, strict=True)))
                ]
            outcomes = Counter(f"{kind}: {client.result()}" for kind, client in zip(kinds, clients, strict=True))
            health_ms = {f"health_p{q}_ms": round(1000 * np.percentile(health_seconds, q)) for q in (50, 99, 100)}
            seconds = round(time.perf_counter() - started, 1)
            _print_idle_state(index + 1, server, seconds=seconds, **health_ms, **dict(sorted(outcomes.items())))


def _client(server: Server, kind: str, file: bytes, text: str, dice: random.Random) -> str:
    fields = dice.choice(REPLIES)
    if kind == "hangs up":
        with raw_post(server, file, withheld_bytes=dice.choice((0, 0, len(file) // 2)), **fields):
            time.sleep(dice.uniform(0, 1.5))
        return "left"
    if kind == "corrupt":
        file = dice.choice((dice.randbytes(50_000), file[:20], b""))
    reply = post(server, file, **fields)
    if reply.status_code != 200:
        return str(reply.status_code)
    if "stream" in fields:
        heard = events_of(reply.text)[-1].get("text")
    else:
        heard = reply.text.strip() if fields.get("response_format") == "text" else reply.json()["text"]
    return "right text" if heard == text else "WRONG TEXT"


@contextmanager
def _watching_health(server: Server) -> Iterator[list[float]]:
    """The list is filled at the end. From a process of its own, or it would time our hundred threads as well."""
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=_watch_health, args=(server.url, theirs), daemon=True).start()
    ours.recv()
    seconds: list[float] = []
    yield seconds
    ours.send("stop")
    seconds += ours.recv()


def _watch_health(url: str, pipe: Connection) -> None:
    seconds = []
    with httpx2.Client(trust_env=False) as client:
        pipe.send("ready")
        while not pipe.poll(HEALTH_EVERY_SECONDS):
            reply = client.get(f"{url}/health")
            seconds.append(reply.elapsed.total_seconds() if reply.is_success else math.inf)
    pipe.send(seconds)


def _print_idle_state(label: object, server: Server, **figures: object) -> None:
    wait_for(server.is_idle, 10)
    time.sleep(memory.CHECK_SECONDS + 0.5)
    process = psutil.Process(server.process.pid)
    state = {
        "rss_mb": round(process.memory_info().rss / 10**6),
        "threads": process.num_threads(),
        "page_bytes": server.metrics()["pages_used_bytes"],
        "temp_files": len(server.temp_files),
        "tracebacks": server.log.count("Traceback"),
    }
    print_figures({"round": label, **state, **figures})


def overtake(manifest: Path, *, model: str = "base", clips: int = 30) -> None:
    """5 s clips one at a time, on an idle server and then while it transcribes an hour of speech."""
    speech = [samples_of(row.audio) for row in read_manifest(manifest)]
    shorts = [samples[: 5 * SAMPLE_RATE] for samples in speech if len(samples) >= 5 * SAMPLE_RATE][:clips]
    hour = np.resize(np.concatenate(speech), 3600 * SAMPLE_RATE)
    hour_file, dice = encoded(hour), random.Random(0)
    # The second set is a little quieter, so that the encoder cache does not know it.
    idle_files, busy_files = ([encoded(gain * samples) for samples in shorts] for gain in (1, 0.99))
    with Server("--model", model) as server:
        encoder_seconds = statistics.median(_encoder_seconds(server, window) for window in np.split(hour, 120)[:5])
        idle = np.array([timed_post(server, file)[0] for file in idle_files])
        with raw_post(server, hour_file) as connection:
            wait_for(lambda: server.metrics()["engine_running"] > 1)
            busy = []
            for file in busy_files:
                time.sleep(dice.uniform(0.1, 0.6))
                busy.append(timed_post(server, file)[0])
            assert not _has_answered(connection), "the hour ended first: use fewer clips"
    figures = {
        "idle_p50": np.median(idle),
        "idle_p95": np.percentile(idle, 95),
        "busy_p50": np.median(busy),
        "busy_p95": np.percentile(busy, 95),
        "encoder_pass": encoder_seconds,
        # Clips differ twofold in their own time, so each is set against its own allowance.
        "share_of_allowance_p95": np.percentile(busy / (3 * idle + encoder_seconds), 95),
        "share_of_allowance_max": np.max(busy / (3 * idle + encoder_seconds)),
    }
    print_figures({"clips": len(shorts)} | figures, digits=3)


def _encoder_seconds(server: Server, window: np.ndarray) -> float:
    """What the encoder cache saves when the same window comes again."""
    file = encoded(window[: int(29.9 * SAMPLE_RATE)])
    fields = {"language": "en", "vad": "false", "max_tokens": "1", "fallback_step": "none"}
    return timed_post(server, file, **fields)[0] - timed_post(server, file, **fields)[0]


def _has_answered(connection: socket.socket) -> bool:
    return bool(select.select([connection], [], [], 0)[0])


if __name__ == "__main__":
    run(storm, overtake)
