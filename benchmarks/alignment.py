"""Aligning a given text: where its words land, how long that takes, and how it copes with a text that differs.

python -m benchmarks.alignment spans MANIFEST --model base         # rows with `segments`: start, end and text
python -m benchmarks.alignment speed MANIFEST --model base
python -m benchmarks.alignment edits MANIFEST --model base         # rows with `segments`

The model is the aligner: a Whisper, or a wav2vec2 such as facebook/wav2vec2-base-960h.
"""

import random
from collections import Counter
from pathlib import Path
from typing import Any, Literal

import numpy as np

from asr import Transcriber, Transcript, Word
from benchmarks.harness import run, timed
from serving.manifest import Row, read_manifest

WARM_UP = Path(__file__).parents[1] / "samples" / "hello.flac"
EDIT_CYCLE = 8  # of so many clips, one is left out, one follows an added passage, and one gets an added word
TOLERANCE_SECONDS = 0.05


def words_of(transcript: Transcript) -> list[Word]:
    return [word for segment in transcript.segments for word in segment.words]


def is_inside(word: Word, clip: dict[str, Any]) -> bool:
    """Whether the word was heard, and its middle lies in the clip."""
    return word.probability > 0 and clip["start"] <= (word.start + word.end) / 2 <= clip["end"]


def share(counts: Counter[str], part: str, whole: str) -> str:
    return f"{counts[part]} of {counts[whole]} ({counts[part] / max(1, counts[whole]):.2%})"


def spans(transcriber: Transcriber, rows: list[Row]) -> None:
    counts = Counter[str]()
    for row in rows:
        clips = [clip for clip in row.fields["segments"] for _ in clip["text"].split()]
        words = words_of(transcriber.align(row.audio, row.fields["text"]))
        for word, clip in zip(words, clips, strict=True):
            is_whole = clip["start"] - TOLERANCE_SECONDS <= word.start and word.end <= clip["end"] + TOLERANCE_SECONDS
            counts.update(words=1, inside=is_inside(word, clip), whole=is_whole and word.probability > 0)
            counts.update(unheard=word.probability == 0)
    print(f"the middle is inside the word's own clip: {share(counts, 'inside', 'words')}")
    print(f"all of it is, within {TOLERANCE_SECONDS} s: {share(counts, 'whole', 'words')}")
    print(f"flagged as unheard, which counts as outside: {counts['unheard']}")


def speed(transcriber: Transcriber, rows: list[Row]) -> None:
    """Each file is transcribed with the defaults, which time no words, and then aligned."""
    transcriber.align(WARM_UP, transcriber.transcribe(WARM_UP).text)
    seconds = [
        (timed(transcriber.transcribe, row.audio)[0], timed(transcriber.align, row.audio, row.fields["text"])[0])
        for row in rows
    ]
    (transcribing, aligning), ratios = np.sum(seconds, 0), [second / first for first, second in seconds]
    spread = f"{min(ratios):.2f} to {max(ratios):.2f} by file"
    print(f"transcribing {transcribing:.1f} s, aligning {aligning:.1f} s: {aligning / transcribing:.2f}x ({spread})")


def edits(transcriber: Transcriber, rows: list[Row]) -> None:
    counts, draw = Counter[str](), random.Random(0)
    for row, other in zip(rows, [*rows[1:], rows[0]], strict=True):
        written, skipped = _edited(row.fields["segments"], other.fields["segments"], draw)
        transcript = transcriber.align(row.audio, " ".join(word for word, _ in written))
        for word, (_, origin) in zip(words_of(transcript), written, strict=True):
            if isinstance(origin, str):
                counts.update({origin: 1, f"flagged {origin}": word.probability == 0})
            else:
                counts.update(spoken=1, inside=is_inside(word, origin))
        notices = [notice for notice in transcript.warnings if notice.code == "unwritten_speech"]
        for clip in skipped:
            counts.update(skipped=1, told=any(n.start < clip["end"] and n.end > clip["start"] for n in notices))
    print(f"spoken words inside their own clip: {share(counts, 'inside', 'spoken')}")
    print(f"words of added passages flagged: {share(counts, 'flagged passage', 'passage')}")
    print(f"single added words flagged: {share(counts, 'flagged word', 'word')}")
    print(f"clips left out of the text that are reported: {share(counts, 'told', 'skipped')}")


def _edited(clips: list[Any], other_clips: list[Any], draw: random.Random) -> tuple[list[tuple[str, Any]], list[Any]]:
    """Return the words, each with its clip or the kind of addition, and the clips that are left out."""
    written: list[tuple[str, Any]] = []
    in_same_case = str.upper if clips[0]["text"].isupper() else str.lower
    for index, clip in enumerate(clips):
        own = [(word, clip) for word in clip["text"].split()]
        added = in_same_case(draw.choice(other_clips)["text"]).split()
        match index % EDIT_CYCLE:
            case 2:
                own = []
            case 4:
                own = [(word, "passage") for word in added] + own
            case 6:
                own.insert(draw.randrange(len(own)), (max(added, key=len).strip(".,"), "word"))
        written += own
    return written, clips[2::EDIT_CYCLE]


def main(measure: Literal["spans", "speed", "edits"], manifests: list[Path], /, *, model: str = "base") -> None:
    measures = {each.__name__: each for each in (spans, speed, edits)}
    with Transcriber(model, encoder_cache=0) as transcriber:
        for manifest in manifests:
            print(manifest)
            measures[measure](transcriber, list(read_manifest(manifest, ["text"])))


if __name__ == "__main__":
    run(main)
