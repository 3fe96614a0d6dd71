"""How soon live words are shown and final, and how well they are heard, at their natural pace.

    python -m benchmarks.live LONG --model base --runs 1x60 4x100 --peer-runs 1x60

A run such as 4x100 is four streams at once, each of about 100 s. The manifest's rows need `segments`, at whose ends the
streams are cut. A word's end is where the same model puts it in the same audio as a file. It is first shown when the
text on show has it, spelt as in the file. Words that never are count towards the error rate alone.
"""

import json
import re
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from itertools import zip_longest
from pathlib import Path

import numpy as np

import asr
from asr import SAMPLE_RATE
from benchmarks import live_peer
from benchmarks.audio import paced, samples_of
from benchmarks.contestants import peer_command
from benchmarks.harness import print_figures, run
from serving.evaluation.wer import count_errors, error_rate
from serving.manifest import read_manifest

COMPARED_SECONDS = 15
COMPARED_WORDS = 40
STAGGER_SECONDS = 0.37  # so that the streams are not in step

Follow = Callable[[np.ndarray, str, float], Iterator[tuple[str, str]]]


@dataclass(frozen=True)
class Stream:
    samples: np.ndarray
    reference: str
    language: str


def main(
    manifest: Path, *, model: str = "base", runs: tuple[str, ...] = ("1x60",), peer_runs: tuple[str, ...] = ()
) -> None:
    with asr.Transcriber(model, detector="none", encoder_cache=0) as transcriber:
        for shape in runs:
            _measure(f"Sayso {model}", partial(follow, transcriber), _streams(manifest, shape), transcriber)
        for shape in peer_runs:
            streams = _streams(manifest, shape)
            _measure(f"LocalAgreement {model}", _peer(model, len(streams), transcriber), streams, transcriber)


def follow(
    transcriber: asr.Transcriber, samples: np.ndarray, language: str, started: float
) -> Iterator[tuple[str, str]]:
    """Yield the new final text, and the tentative text."""
    for event in transcriber.live(paced(samples, started), language=language):
        if event.type in ("final", "tentative"):
            yield (event.text, "") if event.type == "final" else ("", event.text)


def _peer(model: str, workers: int, transcriber: asr.Transcriber) -> Follow:
    from faster_whisper import WhisperModel

    folder = json.loads(peer_command(sys.executable, model)[-1])["folder"]
    threads = max(1, transcriber.settings.thread_count // workers)
    peer = WhisperModel(folder, device="cpu", compute_type="int8", cpu_threads=threads, num_workers=workers)
    list(peer.transcribe(np.zeros(SAMPLE_RATE, np.float32), language="en", beam_size=1)[0])
    return partial(live_peer.follow, peer)


def _streams(manifest: Path, shape: str) -> list[Stream]:
    """Return the first stretch of each recording, then the second of each, and so on, as many as are wanted."""
    count, seconds = map(int, shape.split("x"))
    by_recording = []
    for row in read_manifest(manifest, ["text"]):
        samples, stretches, waiting = samples_of(row.audio), [], []
        for segment in row.fields["segments"]:
            waiting.append(segment)
            if segment["end"] - waiting[0]["start"] >= 0.9 * seconds:
                part = samples[round(waiting[0]["start"] * SAMPLE_RATE) : round(segment["end"] * SAMPLE_RATE)]
                if len(part) <= 1.15 * seconds * SAMPLE_RATE:  # or it would run on after the others have ended
                    stretches.append(Stream(part, " ".join(each["text"] for each in waiting), row.fields["language"]))
                waiting = []
        by_recording.append(stretches)
    streams = [stream for group in zip_longest(*by_recording) for stream in group if stream]
    if len(streams) < count:
        raise SystemExit(f"{manifest} has only {len(streams)} stretches of {seconds} s")
    return streams[:count]


def _measure(name: str, follow: Follow, streams: list[Stream], transcriber: asr.Transcriber) -> None:
    files = [transcriber.transcribe(each.samples, language=each.language, word_timestamps=True) for each in streams]

    def record(index: int) -> list[tuple[float, str, str]]:
        stream, started = streams[index], time.perf_counter() + index * STAGGER_SECONDS
        return [(time.perf_counter() - started, *texts) for texts in follow(stream.samples, stream.language, started)]

    cpu_before, before = time.process_time(), time.perf_counter()
    with ThreadPoolExecutor(len(streams)) as pool:
        records = list(pool.map(record, range(len(streams))))
    cores = (time.process_time() - cpu_before) / (time.perf_counter() - before)

    def wer(texts: list[str]) -> float:
        return error_rate([count_errors(s.reference, text, s.language) for s, text in zip(streams, texts, strict=True)])

    shown, final = (
        [delay for file, own in zip(files, records, strict=True) for delay in _delays(file, own, counts_tentative)]
        for counts_tentative in (True, False)
    )
    figures = {
        "streams": len(streams),
        "audio_seconds": sum(len(each.samples) for each in streams) / SAMPLE_RATE,
        "words": sum(len(each.reference.split()) for each in streams),
        "shown_p50": np.median(shown),
        "final_p50": np.median(final),
        "final_p95": np.percentile(final, 95),
        "wer": wer(["".join(text for _, text, _ in own) for own in records]),
        "file_wer": wer([file.text for file in files]),
        "cores": cores,
    }
    print_figures({"name": name} | figures)


def _delays(file: asr.Transcript, record: list[tuple[float, str, str]], counts_tentative: bool) -> list[float]:
    """Return how long after its end each of the file's words first appeared."""
    spoken = [(part, word.end) for segment in file.segments for word in segment.words for part in _bare(word.word)]
    delays: dict[int, float] = {}
    finals: list[str] = []
    for seconds, final, tentative in record:
        finals += _bare(final)
        shown = (finals + _bare(tentative) * counts_tentative)[-COMPARED_WORDS:]
        recent = [index for index, (_, end) in enumerate(spoken) if -0.5 < seconds - end < COMPARED_SECONDS]
        matcher = SequenceMatcher(None, [spoken[index][0] for index in recent], shown, autojunk=False)
        for first, _, size in matcher.get_matching_blocks():
            for index in recent[first : first + size]:
                delays.setdefault(index, seconds - spoken[index][1])
    return list(delays.values())


def _bare(text: str) -> list[str]:
    return re.findall(r"[\w']+", text.casefold())


if __name__ == "__main__":
    run(main)
