"""What a voice agent needs of turns, with the settings of `/v1/realtime` and at the natural pace.

    python -m benchmarks.live_turns FOLDER --model base

The folder has words.jsonl, nonspeech.jsonl and short.jsonl.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

import asr
from asr import SAMPLE_RATE
from benchmarks.audio import paced, samples_of
from benchmarks.harness import print_figures, run
from serving.evaluation.wer import count_errors
from serving.manifest import read_manifest

AGENT = asr.LiveSettings(silence_seconds=0.5, ignore_background=True)
STREAMS = 4
HISS = 3e-4  # -70 dB
PAIRS = 8
PAIR_SECONDS = 4


def main(folder: Path, *, model: str = "base") -> None:
    def hear(samples: np.ndarray, settings: asr.LiveSettings = AGENT) -> list[asr.LiveEvent]:
        return list(transcriber.live(paced(samples, time.perf_counter()), language="en", settings=settings))

    def wrong(texts: list[str]) -> int:
        return sum(
            count_errors(row.fields["text"], text, "en").errors > 0 for row, text in zip(rows, texts, strict=True)
        )

    def turns(events: list[asr.LiveEvent]) -> int:
        return sum(event.type == "speech_started" for event in events)

    with asr.Transcriber(model, detector="none") as transcriber, ThreadPoolExecutor(STREAMS) as pool:
        rows = list(read_manifest(folder / "words.jsonl", ["text"]))
        words = [samples_of(row.audio) for row in rows]
        lines = list(map(_on_a_line, words))
        live = ["".join(event.text for event in events if event.type == "final") for events in pool.map(hear, lines)]
        figures = {"words": len(rows), "wrong_live": wrong(live), "empty_live": live.count("")}
        for name, audios in (("wrong_as_cut_file", words), ("wrong_as_same_file", lines)):
            figures[name] = wrong([each.result().text for each in transcriber.transcribe_many(audios, language="en")])
        print_figures(figures)

        noises = [_on_a_line(samples_of(row.audio)) for row in read_manifest(folder / "nonspeech.jsonl")]
        heard = [event for events in pool.map(hear, noises) for event in events]
        texts = [event.text for event in heard if event.text]
        print_figures({"noises": len(noises), "turns": turns(heard), "texts": texts})

        clips = [samples_of(row.audio)[: PAIR_SECONDS * SAMPLE_RATE] for row in read_manifest(folder / "short.jsonl")]
        clips = [0.05 * each / each.std() for each in clips[:: len(clips) // (2 * PAIRS)]]
        pairs = list(zip(clips[:PAIRS], clips[PAIRS:], strict=False))
        for decibels, threshold in ((-30, 0.5), (-30, 0.2), (-10, 0.5)):
            started = 0
            for caller, other in pairs:
                call = np.concatenate([_on_a_line(caller), _on_a_line(other * 10 ** (decibels / 20))])
                events = transcriber.live([call], language="en", settings=replace(AGENT, threshold=threshold))
                starts = [event.start or 0 for event in events if event.type == "speech_started"]
                started += any(start > len(caller) / SAMPLE_RATE + 1.5 for start in starts)
            print_figures({"talkers": len(pairs), "decibels": decibels, "threshold": threshold, "heard": started})


def _on_a_line(samples: np.ndarray) -> np.ndarray:
    """Return the samples with a second before and after them, all in faint hiss."""
    padded = np.pad(samples, SAMPLE_RATE)
    return (padded + np.random.default_rng(len(samples)).normal(0, HISS, len(padded))).astype(np.float32)


if __name__ == "__main__":
    run(main)
