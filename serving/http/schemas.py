"""The shapes of replies: OpenAI's, with a few additions. They type the code and fill the OpenAPI document."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict


class TranscriptWarning(TypedDict):
    code: str
    message: str
    start: float | None
    end: float | None


class DurationUsage(TypedDict):
    type: Literal["duration"]
    seconds: int


class Language(TypedDict):
    code: str


class Logprob(TypedDict):
    token: str
    logprob: float
    bytes: list[int]


class TimedWord(TypedDict):
    word: str
    start: float
    end: float
    probability: float
    speaker: NotRequired[str]
    unsure: NotRequired[bool]


class VerboseSegment(TypedDict):
    id: int
    seek: int
    start: float
    end: float
    text: str
    tokens: list[int]
    temperature: float
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float
    confidence: float
    language: str | None
    model: str | None
    speaker: NotRequired[str]


class SpeakerSegment(TypedDict):
    type: Literal["transcript.text.segment"]
    id: str
    start: float
    end: float
    text: str
    speaker: str


class TranscriptReply(TypedDict):
    """verbose_json and diarized_json add `task`, `duration`, `language` and `segments`. The rest is on request."""

    text: str
    usage: DurationUsage
    languages: list[Language]
    warnings: list[TranscriptWarning]
    task: NotRequired[Literal["transcribe", "translate"]]
    duration: NotRequired[float]
    language: NotRequired[str]
    segments: NotRequired[list[VerboseSegment] | list[SpeakerSegment]]
    words: NotRequired[list[TimedWord]]
    logprobs: NotRequired[list[Logprob]]
    srt: NotRequired[str]
    vtt: NotRequired[str]
    transcript: NotRequired[dict[str, Any]]


class Model(TypedDict):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str
    tasks: list[str]
    languages: list[str]
    translates: bool
    translates_english_to: list[str]
    word_timestamps: bool


class ModelList(TypedDict):
    object: Literal["list"]
    data: list[Model]


class Health(TypedDict):
    status: Literal["ok", "starting", "failed"]
