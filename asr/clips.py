"""Cutting a recording into its transcript's sentences."""

import os
import wave
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from io import BytesIO
from itertools import zip_longest
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from asr.audio import SAMPLE_RATE, Recording
from asr.audio.tracks import choose_tracks
from asr.core.errors import InputError
from asr.core.results import Segment, Transcript
from asr.formats.paragraphs import cut_sentences, text_of
from asr.text.marks import REDACTION_MARK

MARGIN_SECONDS = 0.15  # on each side, since a word's times may miss its first or last sound
OVERRUN_SECONDS = 1.0  # text that ends further beyond the audio is of another recording


class Clip(NamedTuple):
    """A sentence. `start` and `end` are where its audio lies in the recording."""

    wav: bytes  # 16 kHz, mono, 16 bits
    text: str
    confidence: float | None  # None for subtitles, which have no scores
    speaker: str | None
    language: str | None  # that is spoken
    start: float
    end: float


def cut_clips(transcript: Transcript, audio: str | os.PathLike[str]) -> Iterator[Clip]:
    """Yield each sentence with its audio, in order of time. The recording is read once, and never held whole."""
    sentences = [each for each in cut_sentences(transcript.segments) if each[-1].end > max(0, each[0].start)]
    sentences.sort(key=lambda sentence: sentence[0].start)
    spans = list(_with_margins([(each[0].start, each[-1].end) for each in sentences]))
    # A clip would say what a mark hides, even one of another speaker who talks at the same time.
    hidden = [(each[0].start, each[-1].end) for each in sentences if REDACTION_MARK.search(text_of(each))]
    with closing(_blocks(Path(audio))) as blocks:
        for sentence, (start, end), samples in zip(sentences, spans, _excerpts(blocks, spans), strict=True):
            seconds, first = len(samples) / SAMPLE_RATE, sentence[0]
            if not seconds or start + seconds < end - OVERRUN_SECONDS:
                raise InputError(f"{audio}: it ends before the text at {first.start:.1f} s; is it the right recording?")
            language, end = first.language or transcript.language, round(start + seconds, 3)
            if not any(start < hidden_end and hidden_start < end for hidden_start, hidden_end in hidden):
                yield Clip(_wav(samples), text_of(sentence), _confidence(sentence), first.speaker, language, start, end)


def _with_margins(spans: Sequence[tuple[float, float]]) -> Iterator[tuple[float, float]]:
    """Yield each span with a margin, which reaches at most halfway to its neighbour."""
    for index, (start, end) in enumerate(spans):
        before = (start - spans[index - 1][1]) / 2 if index else start
        after = (spans[index + 1][0] - end) / 2 if index + 1 < len(spans) else MARGIN_SECONDS
        before, after = (min(max(0, gap), MARGIN_SECONDS) for gap in (before, after))
        yield round(max(0.0, start - before), 3), round(float(end + after), 3)


def _blocks(path: Path) -> Generator[np.ndarray, None, None]:
    """Yield a mix of the tracks that are transcribed by default."""
    with ExitStack() as stack:
        tracks = [stack.enter_context(Recording(path, track=track)) for track in choose_tracks(path, str(path))[0]]
        for blocks in zip_longest(*(track.blocks() for track in tracks), fillvalue=np.zeros(0, np.float32)):
            length = max(map(len, blocks))
            yield np.mean([np.pad(block, (0, length - len(block))) for block in blocks], axis=0)


def _excerpts(blocks: Iterator[np.ndarray], spans: Iterable[tuple[float, float]]) -> Iterator[np.ndarray]:
    """Yield each span's samples, or as many as there are. Spans may overlap, but their starts must not go back."""
    held, offset = np.zeros(0, np.float32), 0
    for start, end in spans:
        first, stop = round(start * SAMPLE_RATE), round(end * SAMPLE_RATE)
        while offset + len(held) < stop and (block := next(blocks, None)) is not None:
            passed = min(len(held), first - offset)
            held, offset = np.concatenate([held[passed:], block]), offset + passed
        yield held[first - offset : stop - offset]


def _confidence(sentence: Sequence[Segment]) -> float | None:
    """Return the mean of the words' probabilities, or without words, of the segments' confidence."""
    scores = [word.probability for part in sentence for word in part.words]
    scores = scores or [part.confidence for part in sentence if not part.is_cue]
    return round(fmean(scores), 4) if scores else None


def _wav(samples: np.ndarray) -> bytes:
    content = BytesIO()
    with wave.open(content, "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, len(samples), "NONE", ""))
        file.writeframes(np.clip(np.rint(samples * 2**15), -(2**15), 2**15 - 1).astype(np.int16).tobytes())
    return content.getvalue()
