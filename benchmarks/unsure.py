"""Each model's errors, how many of them lie on words that are marked unsure, and its processor time.

python -m benchmarks.unsure SPEECH_FOLDER --models auto best

No language is given. The thresholds and the vote were fitted on the even rows of each set, so the odd rows are reported
apart. A missing word counts as marked if a word beside its place is.
"""

import time
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import Path

import jiwer

import asr
from asr.model_store import published_models
from benchmarks.harness import run
from serving.evaluation.wer import scored_units
from serving.manifest import Row, read_manifest

SETS = ("short", "long", "accents", "multilingual")


def marks_of(units: Sequence[str], words: Sequence[asr.Word], is_english: bool) -> list[bool]:
    """Return for each scored unit whether its word is unsure. The normaliser splits some words, and joins others."""
    alone = [(unit, word.unsure) for word in words for unit in scored_units(word.word, is_english)]
    marks = []
    for tag, first, stop, own_first, own_stop in SequenceMatcher(
        None, units, [unit for unit, _ in alone], False
    ).get_opcodes():
        own = [is_unsure for _, is_unsure in alone[own_first:own_stop]]
        marks += own if tag == "equal" else [any(own)] * (stop - first)
    return marks


def count(row: Row, transcript: asr.Transcript) -> Counter[str]:
    is_english = row.fields["language"] == "en"
    words = [word for segment in transcript.segments for word in segment.words]
    said, heard = (scored_units(text, is_english) for text in (row.fields["text"], transcript.text))
    marks = marks_of(heard, words, is_english)
    counts = Counter(said=len(said), words=len(words), unsure=sum(word.unsure for word in words))
    for chunk in jiwer.process_words(" ".join(said), " ".join(heard)).alignments[0]:
        first, stop = chunk.hyp_start_idx, chunk.hyp_end_idx
        missing = [any(marks[max(0, first - 1) : first + 1])] * (chunk.ref_end_idx - chunk.ref_start_idx)
        errors = {"equal": [], "delete": missing}.get(chunk.type, marks[first:stop])
        counts.update(errors=len(errors), marked_errors=sum(errors))
    return counts


def describe(counts: Counter[str]) -> str:
    wer = f"WER {100 * counts['errors'] / counts['said']:5.2f} ({counts['errors']} of {counts['said']})"
    share, caught = counts["unsure"] / counts["words"], counts["marked_errors"] / max(1, counts["errors"])
    return f"{wer}, unsure {share:.1%} of the words with {caught:.0%} of the errors, {counts['ms'] / 1000:.0f} s"


def main(speech: Path, *, models: tuple[str, ...] = ("auto",), sets: tuple[str, ...] = SETS) -> None:
    """Only clips in Parakeet's languages count."""
    languages = next(model.languages for model in published_models() if model.name == "parakeet")
    for model in models:
        totals: dict[str, Counter[str]] = {name: Counter() for name in (*sets, "all", "odd rows")}
        with asr.Transcriber(model, encoder_cache=0) as transcriber:
            for name in sets:
                for index, row in enumerate(read_manifest(speech / f"{name}.jsonl")):
                    if row.fields["language"] not in languages:
                        continue
                    started = time.process_time()
                    transcript = transcriber.transcribe(row.audio, word_timestamps=True)
                    counts = count(row, transcript) + Counter(ms=round(1000 * (time.process_time() - started)))
                    for key in (name, "all", *["odd rows"] * (index % 2)):
                        totals[key] += counts
        for name, counts in totals.items():
            print(f"{model:<10}{name:<14}{describe(counts)}", flush=True)


if __name__ == "__main__":
    run(main)
