"""Lost words, invented words and WER on long and hard recordings, beside faster-whisper's (int8, greedy).

python -m benchmarks.lost_speech SPEECH_FOLDER --model base

The folder holds short.jsonl, long.jsonl, words.jsonl and nonspeech.jsonl. The peer's texts are kept in the disk cache
by model and audio, since they never change and take most of the time.
"""

import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import xxhash

import asr
from asr.audio import SAMPLE_RATE
from asr.loading import disk_cache
from benchmarks import conditions
from benchmarks.conditions import Utterance
from benchmarks.contestants import faster_whisper
from benchmarks.harness import run
from serving.evaluation.wer import Comparison
from serving.manifest import Row

LOST_RUN_WORDS = 3
LEAD_IN_SECONDS = (7, 14)
HOTWORDS = "TeamViewer,Gutenberg,Schoeffer,Maintz,Sweynheim,Pannartz,Subiaco"
CLIENTS = 8


@dataclass(frozen=True)
class Trial:
    name: str
    utterances: Sequence[Utterance]
    is_long: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)  # the peer runs only the trials that have none


@dataclass
class Score:
    files: int = 0
    wrong_files: int = 0
    words: int = 0
    errors: int = 0
    lost_runs: list[str] = field(default_factory=list)

    def add(self, reference: str, text: str) -> None:
        comparison = Comparison(reference, text, "en")
        expected, errors = comparison.expected, comparison.errors.errors
        self.files += 1
        self.wrong_files += errors > 0
        self.words += len(expected)
        self.errors += errors
        deleted = (
            expected[each.ref_start_idx : each.ref_end_idx] for each in comparison.chunks if each.type == "delete"
        )
        self.lost_runs += [" ".join(run) for run in deleted if len(run) >= LOST_RUN_WORDS]

    @property
    def wer(self) -> float:
        return 100 * self.errors / max(1, self.words)

    @property
    def lost_words(self) -> int:
        return sum(len(run.split()) for run in self.lost_runs)

    def __str__(self) -> str:
        figure = f"WER {self.wer:5.2f}" if self.words else f"{self.errors:3} words"
        return f"{figure}, lost {self.lost_words:3}, wrong files {self.wrong_files:2}/{self.files}"


def score(trial: Trial, texts: Sequence[str]) -> Score:
    total = Score()
    for utterance, text in zip(trial.utterances, texts, strict=True):
        total.add(utterance.text, text)
    return total


def all_trials(folder: Path, every: int) -> Iterator[Trial]:
    short, long, words, nonspeech = (
        conditions.read_set(folder / f"{name}.jsonl") for name in ("short", "long", "words", "nonspeech")
    )
    yield Trial("long", long, is_long=True)
    yield Trial("long-no-vad", long, is_long=True, options={"vad": False})
    yield Trial("long-hints", long, is_long=True, options={"hotwords": HOTWORDS})
    yield Trial("spliced", conditions.spliced(short), is_long=True)
    for seconds in LEAD_IN_SECONDS:
        yield Trial(f"lead-in-{seconds}", conditions.with_lead_in(long, short, seconds), is_long=True)
    music = conditions.read_set(folder / "nonspeech.jsonl", "music-*")
    for name, clips in conditions.degraded(short[::every], short[1::every], music).items():
        yield Trial(name, clips)
    yield Trial("words", [conditions.in_hiss(word, seed) for seed, word in enumerate(words)])
    yield Trial("nonspeech", [*nonspeech, Utterance(np.zeros(30 * SAMPLE_RATE), "")])


def our_texts(transcriber: asr.Transcriber, trial: Trial) -> list[str]:
    def transcribe(utterance: Utterance) -> str:
        return transcriber.transcribe(utterance.samples.astype(np.float32), language="en", **trial.options).text

    with ThreadPoolExecutor(CLIENTS) as pool:
        return list(pool.map(transcribe, trial.utterances))


def peer_texts(model: str, trial: Trial, threads: int) -> list[str]:
    folder = disk_cache.folder() / "benchmark" / "peer-texts" / Path(model).name
    folder.mkdir(parents=True, exist_ok=True)
    saved = [folder / xxhash.xxh3_64_hexdigest(each.samples.tobytes()) for each in trial.utterances]
    if not all(path.exists() for path in saved):
        with (
            faster_whisper(sys.executable, model, 1, threads, beam_size=1, batched=trial.is_long) as peer,
            tempfile.TemporaryDirectory() as scratch,
        ):
            audio = Path(scratch) / "audio.wav"
            for utterance, path in zip(trial.utterances, saved, strict=True):
                soundfile.write(audio, utterance.samples, SAMPLE_RATE, "FLOAT")
                [text] = peer.transcribe([Row(0, audio, {"language": "en"})])
                path.write_text(text, encoding="utf-8")
    return [path.read_text(encoding="utf-8") for path in saved]


def main(
    folder: Path,
    *,
    model: str = "base",
    trials: tuple[str, ...] = (),
    every: int = 4,
    peer: bool = True,
    max_wer: float = np.inf,
    max_lost: int = sys.maxsize,
) -> int:
    """`trials` runs only those, and `every` degrades only every nth short clip. It fails above either maximum."""
    passed = True
    with asr.Transcriber(model, device="cpu") as transcriber:
        for trial in all_trials(folder, every):
            if trials and trial.name not in trials:
                continue
            ours = score(trial, our_texts(transcriber, trial))
            line = f"{trial.name:<12} Sayso: {ours}"
            if peer and not trial.options:
                theirs = score(trial, peer_texts(model, trial, transcriber.settings.thread_count))
                line += f" | faster-whisper: {theirs}"
            print(line, *(f"  lost: {run}" for run in ours.lost_runs if trial.is_long), sep="\n", flush=True)
            passed &= ours.wer <= max_wer and ours.lost_words <= max_lost
    return 0 if passed else 1


if __name__ == "__main__":
    run(main)
