"""Deepgram's query parameters, as the fields of a request. Each is honoured, warned of or refused."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, model_validator

from asr import LiveSettings, ModelInfo, Notice, Options
from serving.http.errors import ApiError
from serving.http.fields import SentFields
from serving.http.settings import ServerSettings
from serving.http.transcription_request import TranscriptionRequest, loaded_model, parse_request
from serving.http.uploads import RAW_ENCODINGS, RawAudio

LISTEN = "/v1/listen"
DEFAULT_ENDPOINTING_MS = 500
LEAST_ENDPOINTING_MS = 300  # each turn is decoded alone, and shorter pauses would cut phrases into pieces
MAX_WARNED = 20  # parameters

_DEEPGRAMS_MODELS = re.compile(
    r"(nova|enhanced|base|whisper)(-.*)?|general|meeting|phonecall|finance|conversationalai|voicemail|video"
)
_PROTECTIVE = re.compile(r"(?!(?-i:redact)$)redact.*|profanity_filter", re.IGNORECASE)
_NUMBERS = "account_number bank_account credit_card cvv email_address phone_number ssn"
# Deepgram's values of `redact`, as ours. Its groups hold more than these do, which gets a warning.
_REDACTED_TYPES = {
    "false": "",
    **dict.fromkeys(["name", "name_given", "name_family"], "names"),
    **dict.fromkeys(["location_city", "location_state", "location_country"], "places"),
    **dict.fromkeys(_NUMBERS.split(), "numbers"),
    "organization": "organisations",
    **{kind: kind for kind in ("names", "places", "organisations")},
}
_REDACTED_GROUPS = dict.fromkeys(["true", "numbers", "pci"], "numbers") | {
    "location": "places",
    "pii": "names,numbers,places",
}
_ALWAYS_SO = {"numerals": "true", "mip_opt_out": "true", "no_delay": "true", "version": "latest", "alternatives": "1"}
_ONLY_LIVE = ("interim_results", "endpointing", "utterance_end_ms", "vad_events")
_ONLY_FILES = ("diarize", "diarize_model", "utterances", "utt_split", "paragraphs")
_WEIGHTED = re.compile(r"(.*):(-?\d+\.?\d*)")


def _switch_as_number(value: Any) -> Any:
    return {"true": DEFAULT_ENDPOINTING_MS, "false": -1}.get(str(value).lower(), value)


class ListenQuery(SentFields):
    never_split: ClassVar[tuple[str, ...]] = ("keyterm", "keywords", "tag", "extra")

    model: str = Field("", description="A loaded model. Deepgram's names, or none, mean the default one.")
    language: str = Field("", description="multi detects it, as leaving it out does.")
    language_hint: list[str] = Field([], description="With language=multi, detect among these.")
    detect_language: list[str] = Field([], description="true, or the languages to detect among.")
    keyterm: list[str] = Field([], description="Hotwords.")
    keywords: list[str] = Field([], description="Hotwords. A weight after a colon is dropped.")
    punctuate: bool = True
    smart_format: bool = Field(False, description="The same as punctuate and paragraphs.")
    filler_words: bool = Field(False, description="The same as verbatim.")
    diarize: bool = False
    diarize_model: str = Field("", description="Any value is the same as diarize.")
    redact: list[str] = Field([], description="For recordings: pii, pci, numbers, or a type such as name.")
    multichannel: bool = False
    utterances: bool = False
    utt_split: float = Field(0.8, ge=0, le=3600, description="The pause that ends an utterance, in seconds.")
    paragraphs: bool = False
    encoding: str = Field("", description=f"For audio with no header: {', '.join(RAW_ENCODINGS)}.")
    sample_rate: int | None = Field(None, ge=4000, le=384_000)
    channels: int = Field(1, ge=1, le=16)
    callback: str = Field("", description="Answer at once, and send the result to this URL.")
    callback_method: Annotated[Literal["POST", "PUT"], BeforeValidator(lambda text: str(text).upper())] = "POST"
    tag: list[str] = Field([], description="It comes back in the metadata.")
    extra: list[str] = Field([], description="KEY:VALUE, which comes back in the metadata.")

    interim_results: bool = False
    endpointing: Annotated[int, Field(ge=-1, le=60_000), BeforeValidator(_switch_as_number)] = DEFAULT_ENDPOINTING_MS
    utterance_end_ms: int | None = Field(None, ge=0, le=60_000)
    vad_events: bool = False

    @model_validator(mode="before")
    @classmethod
    def _refuse_filters(cls, sent: dict[str, Any]) -> dict[str, Any]:
        """Refuse what protects people. This sees every value of a repeated parameter, and not only the last."""
        for name in filter(_PROTECTIVE.fullmatch, sent):
            if str(sent[name]).lower() not in ("", "false"):
                message = f"{name[:50]} is not supported, and is refused so that no text is taken for filtered"
                raise ApiError(400, message, param=name[:50], code="unsupported_parameter")
        return sent

    @property
    def is_punctuated(self) -> bool:
        return self.punctuate or self.smart_format

    @property
    def is_multilingual(self) -> bool:
        return self.language.lower() == "multi"

    @property
    def raw_audio(self) -> RawAudio | None:
        """The layout of samples with no header. Any other encoding is taken to come in a container."""
        if self.encoding not in RAW_ENCODINGS or not self.sample_rate:
            return None
        return RawAudio(self.encoding, self.sample_rate, self.channels)

    @property
    def live_channels(self) -> int:
        """How many are transcribed apart."""
        return self.channels if self.multichannel and self.raw_audio else 1

    def as_request(
        self, models: Mapping[str, ModelInfo], defaults: Options, is_live: bool = False
    ) -> TranscriptionRequest:
        is_deepgrams = _DEEPGRAMS_MODELS.fullmatch(self.model) and not loaded_model(self.model, models)
        weighted = [_weighted(keyword) for keyword in self.keywords]
        fields = {
            "model": None if is_deepgrams else self.model,
            "hotwords": self.keyterm + [term for term, weight in weighted if weight > 0],
            "verbatim": self.filler_words or None,
            "diarize": (self.diarize or bool(self.diarize_model)) and not is_live,
            "split_channels": False,
            "redact": [_redacted_kinds(each) for each in self.redact],
            **self._language_fields(),
        }
        asked = parse_request(fields, models, defaults, wants_words=True)
        unmet = [Notice("hint_unused", f"{name}: {why}") for name, why in self._unmet(asked, is_live)]
        return replace(asked, warnings=(*unmet, *asked.warnings), numbers_channels=self.multichannel)

    def live_settings(self, server: ServerSettings) -> LiveSettings:
        silence_ms = max(LEAST_ENDPOINTING_MS, self.endpointing) if self.endpointing >= 0 else DEFAULT_ENDPOINTING_MS
        return LiveSettings(silence_seconds=silence_ms / 1000, max_buffer_seconds=server.max_buffer_seconds)

    def _language_fields(self) -> dict[str, Any]:
        switches = [each.lower() for each in self.detect_language]
        if candidates := [each for each in switches if each not in ("true", "false")]:
            return {"languages": candidates}
        if self.is_multilingual and self.language_hint:
            return {"languages": self.language_hint}
        return {"language": "auto" if self.is_multilingual or "true" in switches else self.language}

    def _unknown(self) -> list[str]:
        """Return the parameters that ask for something which is not done."""
        extra = self.model_extra or {}
        return [name for name, value in extra.items() if str(value).lower() not in ("false", _ALWAYS_SO.get(name))]

    def _unmet(self, asked: TranscriptionRequest, is_live: bool) -> Iterator[tuple[str, str]]:
        """Yield each parameter that is not honoured, with the reason."""
        for name in self._unknown()[:MAX_WARNED]:
            yield re.sub(r"\W", "_", name[:50], flags=re.ASCII), "this is not supported, and has no effect"
        for name in _ONLY_FILES if is_live else _ONLY_LIVE:
            if name in self.model_fields_set and getattr(self, name):
                yield name, f"this has no effect on {'live audio' if is_live else 'a recording'}"
        if any(_weighted(keyword)[1] != 1 for keyword in self.keywords):
            yield "keywords", "all are favoured alike, and those with a weight of 0 or less are left out"
        if _REDACTED_GROUPS.keys() & map(str.lower, self.redact):
            yield "redact", "dates, ages, amounts, house numbers and occupations stay, unlike in Deepgram's groups"
        if self.language_hint and not self.is_multilingual:
            yield "language_hint", "this needs language=multi"
        if is_live and self.multichannel and not self.raw_audio:
            yield "multichannel", "the channels of a live container are mixed; send raw audio to keep them apart"
        if is_live and 0 <= self.endpointing < LEAST_ENDPOINTING_MS:
            yield "endpointing", f"the shortest pause that ends speech is {LEAST_ENDPOINTING_MS} ms"
        if not asked.options.word_timestamps:
            yield "model", f"{asked.model} cannot time words, so there are none"


def _redacted_kinds(value: str) -> str:
    known = _REDACTED_GROUPS | _REDACTED_TYPES
    if value.lower() not in known:
        raise ApiError(400, f"redact takes only {', '.join(known)}", param="redact", code="invalid_value")
    return known[value.lower()]


def _weighted(keyword: str) -> tuple[str, float]:
    match = _WEIGHTED.fullmatch(keyword)
    return (match[1], float(match[2])) if match else (keyword, 1)
