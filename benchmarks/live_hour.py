"""One live session for an hour of audio: its memory and its lag, and any text for silence or music.

    python -m benchmarks.live_hour LONG NONSPEECH --model base --speed 1

The audio repeats the recordings of speech, each followed by 30 s of silence and by all the recordings with no speech.
"""

import time
from bisect import bisect
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil

import asr
from asr import SAMPLE_RATE
from benchmarks.audio import paced, samples_of
from benchmarks.harness import print_figures, run
from serving.manifest import read_manifest

SILENCE_SECONDS = 30
EDGE_SECONDS = 1  # a word at the very end of a recording may be timed a little after it
PERIODS = 6


def main(speech: Path, nonspeech: Path, *, model: str = "base", minutes: int = 60, speed: float = 1) -> None:
    """`speed` is the multiple of the natural pace. Lags are in seconds of the wall clock."""
    recordings = [samples_of(row.audio) for row in read_manifest(speech)]
    silence = np.zeros(SILENCE_SECONDS * SAMPLE_RATE, np.float32)
    interlude = np.concatenate([silence, *(samples_of(row.audio) for row in read_manifest(nonspeech))])
    edges: list[float] = []  # of the interludes

    def chunks() -> Iterator[np.ndarray]:
        seconds = 0.0
        for part in cycle(part for recording in recordings for part in (recording, interlude)):
            part_seconds = min(len(part) / SAMPLE_RATE, 60 * minutes - seconds)
            if part_seconds <= 0:
                return
            if part is interlude:
                edges.extend([seconds + EDGE_SECONDS, seconds + part_seconds - EDGE_SECONDS])
            yield from paced(part[: round(part_seconds * SAMPLE_RATE)], started + seconds / speed, speed)
            seconds += part_seconds

    lags: list[list[float]] = [[] for _ in range(PERIODS)]
    megabytes, invented = [0] * PERIODS, []
    with asr.Transcriber(model, detector="none") as transcriber:
        started = time.perf_counter()
        for event in transcriber.live(chunks(), language="en"):
            if event.type not in ("tentative", "final") or event.end is None:
                continue
            period = min(PERIODS - 1, int(event.end / 60 / minutes * PERIODS))
            lags[period] += [time.perf_counter() - started - word.end / speed for word in event.words]
            megabytes[period] = max(megabytes[period], psutil.Process().memory_info().rss // 10**6)
            invented += [event.text] * (bisect(edges, event.end) % 2)
    for period, own in enumerate(lags):
        p50, p95 = np.percentile(own, [50, 95]).round(2)
        print_figures({"period": period, "words": len(own), "p50": p50, "p95": p95, "mb": megabytes[period]})
    print_figures({"interludes": len(edges) // 2, "texts_in_interludes": invented})


if __name__ == "__main__":
    run(main)
