"""Other servers' protocols against OpenAI's route, on loopback. It needs the test dependencies.

python -m benchmarks.protocols routes MANIFEST
python -m benchmarks.protocols film MANIFEST
"""

import secrets
import tempfile
import threading
from base64 import b64encode
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psutil
import requests

from asr import SAMPLE_RATE, parse_transcript
from benchmarks.audio import encoded, samples_of
from benchmarks.harness import print_figures, run, timed
from serving.manifest import read_manifest
from tests.servers import Server, wait_for
from tests.serving.http.calls import post
from tests.serving.http.deepgram_types import best
from tests.serving.jobs.stores import WebServer

Call = Callable[[bytes], str]
WAV_SAMPLES_BEGIN = b"data"
# Each route is compared with OpenAI's for the same work. Deepgram's replies always have word times.
PAIRS = {"/inference": "json", "/asr txt": "json", "/asr srt": "srt", "/v1/listen": "words"}


def routes(manifest: Path, *, model: str = "base", clips: int = 20, rounds: int = 2, jobs: int = 30) -> None:
    """Each route's time for the same clips, and then OpenAI's beside callbacks that cannot be delivered."""
    files = [encoded(samples_of(row.audio), ".wav") for row in islice(read_manifest(manifest), clips)]
    secret = {"TRANSCRIBE_CALLBACK_SECRET": "whsec_" + b64encode(secrets.token_bytes(32)).decode()}
    with tempfile.TemporaryDirectory() as data, WebServer() as slow, WebServer() as looping:
        with WebServer() as down:
            slow.replies["/"], looping.replies["/"] = threading.Event(), "/"
        hosts = ",".join(each.host for each in (slow, looping, down))
        flags = "--model", model, "--encoder-cache", 0, "--data-dir", data, "--allowed-callback-domains", hosts
        with Server(*flags, environment=secret) as server:
            calls = _calls(server)
            seconds, texts = _best_times(calls, files, rounds)
            for route, same in PAIRS.items():
                figures = {"route": route, "seconds": seconds[route], "same_text": texts[route] == texts[same]}
                ratios = {"to_same_work": seconds[route] / seconds[same], "to_json": seconds[route] / seconds["json"]}
                print_figures(figures | ratios, 3)

            plain = {"json": calls["json"]}
            before, _ = _best_times(plain, files, rounds)
            short = min(files, key=len)
            receivers = islice(cycle((slow, looping, down)), jobs)
            ids = [post(server, short, callback=f"{each.url}/").json()["id"] for each in receivers]
            wait_for(lambda: server.http.get(f"/v1/batches/{ids[-1]}").json()["status"] == "completed", 300)
            beside, _ = _best_times(plain, files, rounds)

            slow.replies["/"].set()
            looping.replies["/"] = 200
            with WebServer(down.server_port):
                wait_for(lambda: _delivered(server) == jobs, 120)
            after, _ = _best_times(plain, files, rounds)
            figures = {"before": before["json"], "beside_callbacks": beside["json"], "after": after["json"]}
            print_figures(figures | {"jobs": jobs, "delivered": _delivered(server)}, 3)


def film(manifest: Path, *, model: str = "base", hours: float = 2, every_seconds: int = 120) -> None:
    """Bazarr's two requests for hours of raw PCM: faint noise, with a clip now and then."""
    step = every_seconds * SAMPLE_RATE
    samples = np.random.default_rng(0).integers(-20, 20, round(hours * 3600 * SAMPLE_RATE), np.int16)
    starts = range(step // 2, len(samples) - step // 4, step)
    for start, row in zip(starts, cycle(read_manifest(manifest))):
        clip = samples_of(row.audio)[: step // 4]
        samples[start : start + len(clip)] = clip * 32767
    with Server("--model", model) as server, requests.Session() as session:
        session.trust_env = False

        def call(route: str, **params: str) -> requests.Response:
            files, params["encode"] = {"audio_file": samples.tobytes()}, "false"
            return session.post(server.url + route, params=params, files=files, timeout=(5, 3600))

        detect_seconds, found = timed(call, "/detect-language")
        asr_seconds, reply = timed(call, "/asr", task="transcribe", language="en", output="srt")
        cues = parse_transcript(reply.content, "film.srt").segments
        print_figures(
            {
                "megabytes": samples.nbytes // 10**6,
                "language": found.json()["language_code"],
                "detect_seconds": detect_seconds,
                "asr_seconds": asr_seconds,
                "clips": len(starts),
                "clips_with_cues": len({cue.start // every_seconds for cue in cues}),
                "last_clip_at": starts[-1] / SAMPLE_RATE,
                "last_cue_at": cues[-1].start,
                "server_megabytes": psutil.Process(server.process.pid).memory_info().rss // 10**6,
            }
        )


def _calls(server: Server) -> dict[str, Call]:
    def asr(wav: bytes, output: str) -> str:
        raw = wav.partition(WAV_SAMPLES_BEGIN)[2][4:]
        return server.http.post("/asr", params={"encode": False, "output": output}, files={"audio_file": raw}).text

    return {
        "json": lambda wav: post(server, wav).json()["text"],
        "/inference": lambda wav: post(server, wav, "/inference").json()["text"],
        "/asr txt": lambda wav: asr(wav, "txt"),
        "srt": lambda wav: post(server, wav, response_format="srt").text,
        "/asr srt": lambda wav: asr(wav, "srt"),
        "words": lambda wav: post(server, wav, timestamp_granularities="word").json()["text"],
        "/v1/listen": lambda wav: best(server.http.post("/v1/listen", content=wav).json())["transcript"],
    }


def _best_times(calls: dict[str, Call], files: list[bytes], rounds: int) -> tuple[dict[str, float], dict[str, list]]:
    """Return the sum of each call's best time for each file, and its words. The calls take turns."""
    seconds = {name: np.full(len(files), np.inf) for name in calls}
    texts: dict[str, list] = {name: [] for name in calls}
    for _ in range(rounds):
        for index, file in enumerate(files):
            for name, call in calls.items():
                taken, text = timed(call, file)
                seconds[name][index] = min(seconds[name][index], taken)
                texts[name].append(text.split())
    return {name: float(each.sum()) for name, each in seconds.items()}, texts


def _delivered(server: Server) -> int:
    batches = server.http.get("/v1/batches?limit=100").json()["data"]
    return sum(batch["callback"]["status"] == "delivered" for batch in batches)


if __name__ == "__main__":
    run(routes, film)
