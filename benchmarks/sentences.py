"""Sentences that are lost, translated or given another language, when clips are joined into long recordings.

python -m benchmarks.sentences SPEECH_FOLDER --model small
python -m benchmarks.sentences SPEECH_FOLDER --model base --live

Each language's clips are joined with short pauses: by themselves, and taking turns with English ones. A sentence counts
as lost if under half of what the model gets right of that clip alone is in the text near its place. A translation is
held to a fifth of its clip's own translation.
"""

import argparse
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import accumulate, cycle, pairwise
from pathlib import Path
from typing import Any

import numpy as np

import asr
from asr.audio import SAMPLE_RATE
from benchmarks.conditions import Utterance, read_set
from serving.evaluation.wer import scored_units

LANGUAGES = {"ko": "korean", "hi": "hindi", "zh": "multilingual", "de": "multilingual"}  # and their sets
PAUSES_SECONDS = (0.6, 0.0, 0.3)
LONGEST_ENGLISH_SECONDS = 8
SLACK_SECONDS = 1.0
KEPT_SHARE = 0.5
TRANSLATED_SHARE = 0.2  # another wording of the same sentence shares less
LIVE_CHUNK_SAMPLES = SAMPLE_RATE // 2


@dataclass
class Tally:
    sentences: int = 0
    lost: int = 0
    lost_unseen: int = 0  # with no warning
    mislabelled: int = 0
    kept_with_warning: int = 0


def recordings(folder: Path, languages: Sequence[str], most: int) -> Iterator[tuple[str, list[Utterance]]]:
    short = read_set(folder / "short.jsonl")
    english = cycle(each for each in short if len(each.samples) <= LONGEST_ENGLISH_SECONDS * SAMPLE_RATE)
    for language in languages:
        own = [each for each in read_set(folder / f"{LANGUAGES[language]}.jsonl") if each.language == language][:most]
        yield language, own
        yield f"{language} and en", [each for sentence in own for each in (sentence, next(english))]


def transcribe_live(transcriber: asr.Transcriber, samples: np.ndarray, **options: Any) -> asr.Transcript:
    """Feed each chunk once the engine has dealt with the last, as it has when it keeps up with a speaker."""

    def chunks() -> Iterator[np.ndarray]:
        for start in range(0, len(samples), LIVE_CHUNK_SAMPLES):
            yield samples[start : start + LIVE_CHUNK_SAMPLES]
            wait_until_idle(transcriber)

    turns = [event.transcript for event in transcriber.live(chunks(), **options) if event.transcript]
    segments = tuple(segment for turn in turns for segment in turn.segments)
    warnings = tuple(notice for turn in turns for notice in turn.warnings)
    return asr.Transcript(segments=segments, warnings=warnings, language=None, duration=len(samples) / SAMPLE_RATE)


def wait_until_idle(transcriber: asr.Transcriber, calm_checks: int = 3) -> None:
    calm = 0
    while calm < calm_checks:
        time.sleep(0.01)
        status = transcriber.status()
        calm = 0 if status.running_requests or status.waiting_requests or status.used_page_bytes else calm + 1


def matched_letters(reference: str, text: str) -> int:
    expected, heard = ("".join(scored_units(each, is_english=False)) for each in (reference, text))
    shortest = 4 if expected.isascii() or len(expected.encode()) < 2 * len(expected) else 2
    blocks = SequenceMatcher(None, expected, heard, autojunk=False).get_matching_blocks()
    return sum(block.size for block in blocks if block.size >= shortest)


def count(transcriber: asr.Transcriber, clips: list[Utterance], given: argparse.Namespace, tally: Tally) -> None:
    pauses = cycle(PAUSES_SECONDS)
    padded = [np.pad(clip.samples, (0, int(next(pauses) * SAMPLE_RATE))) for clip in clips]
    edges = [0, *accumulate(len(each) / SAMPLE_RATE for each in padded)]
    joined, options = np.concatenate(padded), {"task": given.task}
    result = (
        transcribe_live(transcriber, joined, **options) if given.live else transcriber.transcribe(joined, **options)
    )
    for clip, (start, end) in zip(clips, pairwise(edges), strict=True):
        near = [
            each for each in result.segments if each.start < end + SLACK_SECONDS and each.end > start - SLACK_SECONDS
        ]
        text = "".join(each.text for each in near)
        warnings = [each for each in result.warnings if (each.start or 0) < end and (each.end or end) > start]
        is_lost = is_missing(transcriber, clip, text, given.task)
        main = max(near, key=lambda each: min(each.end, end) - max(each.start, start), default=None)
        is_mislabelled = main is not None and main.language != clip.language
        tally.sentences += 1
        tally.lost += is_lost
        tally.lost_unseen += is_lost and not warnings
        tally.mislabelled += is_mislabelled
        tally.kept_with_warning += bool(warnings) and not is_lost
        if is_lost or is_mislabelled or warnings:
            verdict = "LOST" if is_lost else "kept"
            print(f"  {start:.1f}-{end:.1f} s, {verdict}, {main and main.language}, {[each.code for each in warnings]}")
            print(f"    said: {clip.text}\n    got: {text}")


def is_missing(transcriber: asr.Transcriber, clip: Utterance, text: str, task: str) -> bool:
    if task == "transcribe" and matched_letters(clip.text, text) >= KEPT_SHARE * matched_letters(clip.text, clip.text):
        return False
    alone = transcriber.transcribe(clip.samples, language=clip.language, task=task).text
    reference, share = (alone, TRANSLATED_SHARE) if task == "translate" else (clip.text, KEPT_SHARE)
    return matched_letters(reference, text) < share * matched_letters(reference, alone)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="base")
    parser.add_argument("--languages", nargs="+", choices=LANGUAGES, default=list(LANGUAGES))
    parser.add_argument("--most", type=int, default=20, help="clips of each language")
    parser.add_argument("--task", choices=["transcribe", "translate"], default="transcribe")
    parser.add_argument("--live", action="store_true")
    parser.add_argument("--max-lost", type=int, default=sys.maxsize, help="fail above this many")
    given, tally = parser.parse_args(), Tally()
    with asr.Transcriber(given.model, device="cpu") as transcriber:
        for name, clips in recordings(given.folder, given.languages, given.most):
            print(f"{name}: {len(clips)} sentences", flush=True)
            count(transcriber, clips, given, tally)
    print(given.model, tally)
    return int(tally.lost > given.max_lost)


if __name__ == "__main__":
    sys.exit(main())
