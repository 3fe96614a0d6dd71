"""A session's settings: what a client may ask for, and what is then in force."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import av
from pydantic import BaseModel, Field

from asr import LiveSettings, ModelInfo, Notice, Options
from serving.http.settings import ServerSettings
from serving.http.transcription_request import choose_model
from serving.options import NO_DEFAULTS, for_request

LOGPROBS = "item.input_audio_transcription.logprobs"
# OpenAI's models of these names write during a turn but detect none, so their clients commit without saying so.
LIVE_MODELS = ("gpt-live-transcribe", "gpt-realtime-whisper")
G711_CODECS = {"audio/pcmu": "pcm_mulaw", "audio/pcma": "pcm_alaw"}
G711_RATE = 8000
SILENCE_MS_BY_EAGERNESS = {"low": 1200, "medium": 700, "auto": 700, "high": 400}


class AudioFormat(BaseModel):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: int = Field(default=24_000, ge=8000, le=48_000)

    @property
    def samples_per_second(self) -> int:
        return self.rate if self.type == "audio/pcm" else G711_RATE

    def decode_g711(self, data: bytes) -> bytes:
        """Return telephone audio as 16-bit samples. FFmpeg does the work, as it does for a file."""
        codec = av.CodecContext.create(G711_CODECS[self.type], "r")
        assert isinstance(codec, av.AudioCodecContext)
        codec.sample_rate, codec.layout = G711_RATE, av.AudioLayout("mono")
        return b"".join(frame.to_ndarray().tobytes() for frame in codec.decode(av.Packet(data))) if data else b""


class ServerVad(BaseModel):
    threshold: float = Field(default=0.5, ge=0, le=1)
    prefix_padding_ms: int = Field(default=300, ge=0, le=10_000)
    silence_duration_ms: int = Field(default=500, ge=0, le=60_000)


class TurnDetectionChange(BaseModel):
    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    threshold: float | None = None
    prefix_padding_ms: int | None = None
    silence_duration_ms: int | None = None
    eagerness: str | None = None


class TranscriptionChange(BaseModel):
    model: str | None = None
    language: str | None = None
    languages: list[str] | None = None
    prompt: str | None = None
    keywords: list[str] | None = None
    delay: Any = None


class InputChange(BaseModel):
    format: AudioFormat | None = None
    transcription: TranscriptionChange | None = None
    turn_detection: TurnDetectionChange | None = None
    noise_reduction: Any = None


class AudioChange(BaseModel):
    input: InputChange = InputChange()


class SessionChange(BaseModel):
    """A key that is left out keeps its value, and null resets it or turns it off."""

    type: Literal["transcription"] = "transcription"
    audio: AudioChange = AudioChange()
    include: list[str] | None = None


@dataclass(frozen=True)
class SessionConfig:
    model: str
    options: Options = NO_DEFAULTS
    defaults: Options = NO_DEFAULTS  # the server's
    own_options: Mapping[str, Any] = field(default_factory=dict)  # all that the client has set so far
    format: AudioFormat = field(default_factory=AudioFormat)
    vad: ServerVad | None = None
    is_vad_chosen: bool = False  # by the client itself, and not by way of a model's name
    logprobs: bool = False
    has_live_name: bool = False  # the model was asked for as one of LIVE_MODELS
    tentative: bool = False

    @classmethod
    def for_model(cls, name: str, models: Mapping[str, ModelInfo], tentative: bool, defaults: Options) -> Self:
        return cls(name, defaults, defaults, tentative=tentative)._with_model(name, models)

    def _with_model(self, name: str, models: Mapping[str, ModelInfo]) -> Self:
        is_live = name.startswith(LIVE_MODELS)
        vad = self.vad if self.is_vad_chosen else None if is_live else ServerVad()
        return replace(self, model=choose_model(name, models).name, vad=vad, has_live_name=is_live)

    def live_settings(self, server: ServerSettings) -> LiveSettings:
        vad = self.vad or ServerVad()
        return LiveSettings(
            detect_turns=self.vad is not None,
            threshold=vad.threshold,
            prefix_seconds=vad.prefix_padding_ms / 1000,
            silence_seconds=vad.silence_duration_ms / 1000,
            ignore_background=True,
            incremental=self.vad is not None or self.has_live_name or self.tentative,
            max_buffer_seconds=server.max_buffer_seconds,
        )

    def changed(self, change: SessionChange, models: Mapping[str, ModelInfo]) -> tuple[Self, list[Notice]]:
        """Return the new settings, and warnings of the hints that have no part in them."""
        config, asked, warnings = self, change.audio.input, _unused_hints(change)
        if asked.transcription:
            own = _changed_options(self.own_options, asked.transcription)
            options, mended = for_request(self.defaults, own)
            config, warnings = replace(config, options=options, own_options=own), warnings + mended
            if name := asked.transcription.model:
                config = config._with_model(name, models)
        elif "transcription" in asked.model_fields_set:
            config = replace(config, options=self.defaults, own_options={})
        if "turn_detection" in asked.model_fields_set:
            config = replace(config, vad=_changed_vad(self.vad, asked.turn_detection), is_vad_chosen=True)
        if "include" in change.model_fields_set:
            config = replace(config, logprobs=LOGPROBS in (change.include or ()))
        return replace(config, format=asked.format or self.format), warnings

    def describe(self) -> dict[str, Any]:
        options, is_pcm = self.options, self.format.type == "audio/pcm"
        transcription = {
            "model": self.model,
            "language": options.language,
            "languages": list(options.languages) or None,
            "prompt": options.prompt,
            "keywords": list(options.hotwords) or None,
        }
        audio_input = {
            "format": self.format.model_dump(exclude=None if is_pcm else {"rate"}),
            "transcription": transcription,
            "turn_detection": self.vad and {"type": "server_vad", **self.vad.model_dump()},
            "noise_reduction": None,
        }
        include = [LOGPROBS] if self.logprobs else None
        return {"type": "transcription", "audio": {"input": audio_input}, "include": include}


def _changed_options(own: Mapping[str, Any], change: TranscriptionChange) -> dict[str, Any]:
    """Return the client's options after a change, in which null goes back to the server's default."""
    changed = dict(own)
    if change.model_fields_set & {"language", "languages"}:
        changed |= {"language": change.language or None, "languages": change.languages or None}
    if "prompt" in change.model_fields_set:
        changed["prompt"] = change.prompt
    if "keywords" in change.model_fields_set:
        changed["hotwords"] = change.keywords
    return {name: value for name, value in changed.items() if value is not None}


def _changed_vad(vad: ServerVad | None, change: TurnDetectionChange | None) -> ServerVad | None:
    if change is None:
        return None
    if change.type == "semantic_vad":
        silence_ms = SILENCE_MS_BY_EAGERNESS.get(change.eagerness or "", SILENCE_MS_BY_EAGERNESS["auto"])
        return ServerVad(silence_duration_ms=silence_ms)
    return ServerVad.model_validate((vad.model_dump() if vad else {}) | change.model_dump(exclude_none=True))


def _unused_hints(change: SessionChange) -> list[Notice]:
    asked = change.audio.input
    hints = {
        "noise_reduction has no effect: the model hears the audio as it is": asked.noise_reduction,
        "delay has no effect: text is sent as soon as it is final": asked.transcription and asked.transcription.delay,
        "semantic_vad is served by server_vad": asked.turn_detection and asked.turn_detection.type == "semantic_vad",
        f"include takes only {LOGPROBS}": set(change.include or ()) - {LOGPROBS},
    }
    return [Notice("hint_unused", message) for message, is_given in hints.items() if is_given]
