"""A server's worker processes: throughput and memory, a long file, kills under load, and unloading. For Linux.

python -m benchmarks.engines throughput MANIFEST
python -m benchmarks.engines footprint MANIFEST
python -m benchmarks.engines spread RECORDING
python -m benchmarks.engines kills MANIFEST
python -m benchmarks.engines unload RECORDING

Memory is the proportional set size of all the server's processes, in which a shared page counts once.
"""

import json
import os
import random
import statistics
import threading
import time
from base64 import b64encode
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count, islice, product
from pathlib import Path

import psutil
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from asr import SAMPLE_RATE
from asr.core import memory
from benchmarks.audio import encoded, samples_of
from benchmarks.harness import print_figures, run, timed
from benchmarks.server_load import timed_post
from serving.manifest import read_manifest
from tests.servers import Server, wait_for
from tests.serving.http.calls import events_of, post
from tests.workers.crashes import workers_of

NO_CACHE = "--encoder-cache", 0  # so that a repeated clip is as much work as a new one


def throughput(manifest: Path, *, model: str = "base", clients: int = 16, rounds: int = 3, engines: int = 2) -> None:
    """One thread on one core, one engine on all cores, and several engines. They take turns in each round."""
    paths = [row.audio for row in read_manifest(manifest)]
    files, audio_seconds = (
        [Path(each).read_bytes() for each in paths],
        sum(len(samples_of(p)) for p in paths) / SAMPLE_RATE,
    )
    cores = os.sched_getaffinity(0)
    setups = {"one core": ({min(cores)}, ()), "one engine": (cores, ()), "engines": (cores, ("--engines", engines))}
    with ExitStack() as stack, ThreadPoolExecutor(clients) as pool:
        servers = {}
        for name, (own_cores, flags) in setups.items():
            os.sched_setaffinity(0, own_cores)
            flags = flags or ("--threads", len(own_cores))
            servers[name] = stack.enter_context(Server("--model", model, *NO_CACHE, *flags))
        seconds, front_seconds, texts = {name: [] for name in servers}, Counter(), {name: set() for name in servers}
        for _ in range(rounds):
            for name, server in servers.items():
                front = psutil.Process(server.process.pid)
                front_seconds[name] -= sum(front.cpu_times()[:2])
                took, heard = timed(_texts, pool, server, files)
                front_seconds[name] += sum(front.cpu_times()[:2])
                seconds[name].append(took)
                texts[name] |= set(enumerate(heard))
        for name, server in servers.items():
            ratios = [alone / own for alone, own in zip(seconds["one core"], seconds[name], strict=True)]
            figures = {
                "setup": name,
                "rtfx": audio_seconds / statistics.median(seconds[name]),
                "over_one_core": statistics.median(ratios),
                "by_round": [round(each, 2) for each in ratios],
                "other_texts": len(texts[name] - texts["one core"]),
                "front_ms_per_request": 1000 * front_seconds[name] / rounds / len(files),
                "one_client_seconds": statistics.mean(timed_post(server, file)[0] for file in files[::10]),
            }
            print_figures(figures)


def _texts(pool: ThreadPoolExecutor, server: Server, files: Sequence[bytes]) -> list[str]:
    return list(pool.map(lambda file: timed_post(server, file)[1], files))


def footprint(manifest: Path, *, model: str = "base", clients: int = 16, clips: int = 48) -> None:
    """The memory of one engine and of two, each alone on the machine: when ready, and at its peak under load."""
    files = [Path(row.audio).read_bytes() for row in islice(read_manifest(manifest), clips)]
    for flags in (("--threads", 2), ("--threads", 2, "--engines", 2)):
        with Server("--model", model, *NO_CACHE, *flags) as server, ThreadPoolExecutor(clients) as pool:
            ready_mb = peak_mb = _memory_mb(server)
            replies = [pool.submit(timed_post, server, file) for file in files]
            while not all(each.done() for each in replies):
                peak_mb = max(peak_mb, _memory_mb(server))
                time.sleep(0.3)
            print_figures({"flags": flags, "ready_mb": ready_mb, "peak_mb": peak_mb, **_at_rest(server)})


def spread(recording: Path, *, model: str = "base", rounds: int = 2) -> None:
    """One long file with one engine of two threads, and with two engines of one. They take turns in each round."""
    file, first_texts = recording.read_bytes(), {}
    flags = "--model", model, "--threads", 2
    with Server(*flags) as one, Server(*flags, "--engines", 2) as two:
        for _, language, (engines, server) in product(range(rounds), ("auto", "en"), [(1, one), (2, two)]):
            seconds, text = timed_post(server, file, language=language)
            is_same = first_texts.setdefault(language, text) == text
            print_figures({"engines": engines, "language": language, "seconds": seconds, "same_text": is_same})


def kills(manifest: Path, *, model: str = "tiny", times: int = 20, clients: int = 6, sockets: int = 2) -> None:
    """Kill a worker again and again under uploads and sockets, each time once the uploads of the last kill are done."""
    paths = [row.audio for row in islice(read_manifest(manifest), 12)]
    files, pcm = [Path(each).read_bytes() for each in paths], encoded(samples_of(paths[0]), rate=24_000)[100:48_100]
    dice, is_over, in_progress, outcomes = random.Random(0), threading.Event(), set(), []

    def upload(first: int) -> None:
        for index in count(first, clients):
            if is_over.is_set():
                return
            in_progress.add(index)
            reply = post(server, files[index % len(files)], stream=str(streams := index % 5 == 0))
            text = (events_of(reply.text)[-1] if streams and reply.is_success else reply.json()).get("text")
            outcomes.append("right text" if text == texts[index % len(files)] else f"WRONG: {reply.text[-200:]}")
            in_progress.remove(index)

    def talk() -> None:
        append = json.dumps({"type": "input_audio_buffer.append", "audio": b64encode(pcm).decode()})
        while not is_over.is_set():
            try:
                with connect(f"{server.url.replace('http', 'ws')}/v1/realtime", proxy=None, max_queue=None) as socket:
                    while not is_over.wait(1):
                        socket.send(append)
            except ConnectionClosed as closed:
                outcomes.append(f"socket closed with {closed.rcvd.code if closed.rcvd else 'NO CODE'}")

    with Server("--model", model, "--engines", 2, *NO_CACHE) as server, ThreadPoolExecutor(clients + sockets) as pool:
        texts = _texts(pool, server, files)
        print_figures({"when": "before", **_at_rest(server)})
        load = [*(pool.submit(upload, first) for first in range(clients)), *(pool.submit(talk) for _ in range(sockets))]
        try:
            for done in range(1, times + 1):
                time.sleep(dice.uniform(0.2, 0.6))
                dice.choice(workers_of(server.process.pid)).kill()
                affected = set(in_progress)
                wait_for(lambda: server.metrics()["engine_restarts_total"] == done)  # noqa: B023
                wait_for(lambda: not affected & in_progress and server.metrics()["engines_loaded"] == 2)  # noqa: B023
        finally:
            is_over.set()
        for each in load:
            each.result()
        _texts(pool, server, files)
        print_figures({"when": "after", **_at_rest(server), **Counter(outcomes)})


def unload(recording: Path, *, models: Sequence[str] = ("small", "parakeet"), idle_seconds: int = 3) -> None:
    """The memory with the models loaded and unloaded, and each model's reply as usual and after an unloading."""
    file, flags = recording.read_bytes(), [part for model in models for part in ("--model", model)]
    with Server(*flags, *NO_CACHE, "--unload-after", idle_seconds) as server:
        for model in models:
            usual_seconds = statistics.median(timed_post(server, file, model=model)[0] for _ in range(3))
            loaded_mb = _memory_mb(server)
            wait_for(lambda: not workers_of(server.process.pid))
            time.sleep(1)
            figures = {
                "model": model,
                "loaded_mb": loaded_mb,
                "unloaded_mb": _memory_mb(server),
                "unloaded_rss_mb": _memory_mb(server, "rss"),
                "health": server.http.get("/health").status_code,
                "usual_seconds": usual_seconds,
                "next_seconds": timed_post(server, file, model=model)[0],
            }
            print_figures(figures)


def _processes(server: Server) -> list[psutil.Process]:
    front = psutil.Process(server.process.pid)
    return [front, *front.children(recursive=True)]


def _memory_mb(server: Server, kind: str = "pss") -> int:
    return round(sum(getattr(each.memory_full_info(), kind) for each in _processes(server)) / 10**6)


def _at_rest(server: Server) -> dict[str, float]:
    wait_for(server.is_idle, 20)
    time.sleep(memory.CHECK_SECONDS + 0.5)
    return {
        "rest_mb": _memory_mb(server),
        "processes": len(_processes(server)),
        "open_files": sum(each.num_fds() for each in _processes(server)),
        "temp_files": len(list(server.temp_folder.rglob("*"))),
        "tracebacks": server.log.count("Traceback"),
    }


if __name__ == "__main__":
    run(throughput, footprint, spread, kills, unload)
