"""What faster-whisper returns, field for field."""

from dataclasses import asdict, dataclass
from typing import Any

import asr
from asr.faster_whisper.vad import VadOptions

FEATURE_FRAMES_PER_SECOND = 100


class _OnceANamedTuple:
    def _asdict(self: Any) -> dict[str, Any]:
        return asdict(self)


@dataclass
class Word(_OnceANamedTuple):
    start: float
    end: float
    word: str
    probability: float


@dataclass
class Segment(_OnceANamedTuple):
    id: int
    seek: int
    start: float
    end: float
    text: str
    tokens: list[int]
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float
    words: list[Word] | None
    temperature: float | None


@dataclass
class TranscriptionOptions:
    beam_size: int
    best_of: int
    patience: float
    length_penalty: float
    repetition_penalty: float
    no_repeat_ngram_size: int
    log_prob_threshold: float | None
    no_speech_threshold: float | None
    compression_ratio_threshold: float | None
    condition_on_previous_text: bool
    prompt_reset_on_temperature: float
    temperatures: list[float]
    initial_prompt: Any
    prefix: str | None
    suppress_blank: bool
    suppress_tokens: list[int] | None
    without_timestamps: bool
    max_initial_timestamp: float
    word_timestamps: bool
    prepend_punctuations: str
    append_punctuations: str
    multilingual: bool
    max_new_tokens: int | None
    clip_timestamps: Any
    hallucination_silence_threshold: float | None
    hotwords: str | None


@dataclass
class TranscriptionInfo:
    language: str
    language_probability: float
    duration: float
    duration_after_vad: float
    all_language_probs: list[tuple[str, float]] | None
    transcription_options: TranscriptionOptions
    vad_options: VadOptions | None


def as_segment(segment: asr.Segment, number: int, offset_seconds: float, with_words: bool) -> Segment:
    def moved(seconds: float) -> float:
        return round(offset_seconds + seconds, 3)

    words = [Word(moved(word.start), moved(word.end), word.word, word.probability) for word in segment.words]
    return Segment(
        id=number,
        seek=round(moved(segment.start) * FEATURE_FRAMES_PER_SECOND),
        start=words[0].start if words else moved(segment.start),
        end=words[-1].end if words else moved(segment.end),
        text=segment.text,
        tokens=list(segment.tokens),
        avg_logprob=segment.avg_logprob,
        compression_ratio=segment.compression_ratio,
        no_speech_prob=segment.no_speech_prob,
        words=words if with_words else None,
        temperature=segment.temperature,
    )
