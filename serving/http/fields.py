"""The fields of a transcription request. One model both reads them and documents them."""

import dataclasses
from typing import Any, ClassVar, Literal, get_args, get_origin, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator

from asr import Options, SubtitleStyle
from asr.utils import split_at_commas

ResponseFormat = Literal["json", "text", "srt", "vtt", "verbose_json", "diarized_json"]
_LISTS_OF_TEXTS = ("hotwords", "keywords", "channel_names", "redact_phrases")  # whose items may hold commas
_NAMES_FILES = "known_speakers"  # a client is not to name files of the server


class SentFields(BaseModel):
    """Fields as a form or a query has them. Unknown ones are kept, to be warned of."""

    model_config = ConfigDict(extra="allow")
    never_split: ClassVar[tuple[str, ...]] = ("known_speaker_names", "known_speaker_references")

    @model_validator(mode="before")
    @classmethod
    def _as_clients_send_them(cls, sent: dict[str, Any]) -> dict[str, Any]:
        """Normalise the fields: empty is absent, a list may be one text with commas, and the last repeat counts."""
        fields: dict[str, Any] = {}
        for name, value in sent.items():
            values = [each for each in (value if isinstance(value, list) else [value]) if each != ""]
            hint = cls.model_fields[name].annotation if name in cls.model_fields else None
            can_be_off = {float, type(None)} <= {*get_args(hint)}
            if not values or (values == [None] and not can_be_off):
                continue
            if get_origin(hint) in (list, tuple):
                stays_whole = name in cls.never_split or (isinstance(value, list) and name in _LISTS_OF_TEXTS)
                fields[name] = values if stays_whole else [item for each in values for item in _items(each)]
            else:
                fields[name] = None if can_be_off and str(values[-1]).lower() in ("none", "null") else values[-1]
        return fields


class ClientFields(SentFields):
    """Those that are not simply a field of `Options` or `SubtitleStyle`: OpenAI's, then vLLM's."""

    model: str = Field("", description="A loaded model. OpenAI's names, or none, mean the default one.")
    response_format: ResponseFormat = Field("json", description="diarized_json tells the speakers apart.")
    stream: bool = Field(False, description="Send each piece of text as a server-sent event once it is final.")
    timestamp_granularities: list[Literal["segment", "word"]] = Field([], description="word adds `words`.")
    include: list[str] = Field(
        [], description="logprobs adds each token's; subtitles adds `srt` and `vtt`; transcript adds the saved JSON."
    )
    keywords: list[str] = Field([], description="The same as hotwords.")
    known_speaker_names: list[str] = Field([], description="A voice that matches its reference gets the name.")
    known_speaker_references: list[str] = Field([], description="For each name, a few seconds of audio as a data URL.")

    use_beam_search: bool = Field(False, description="Search n beams.")
    n: int | None = Field(None, description="With use_beam_search, the same as beam_size. The default is 5.")
    max_completion_tokens: int | None = Field(None, description="The same as max_tokens.")
    stream_include_usage: bool = Field(False, description="The last event of a stream has the usage in any case.")
    vad_filter: bool | None = Field(None, description="The same as vad.")


def _items(value: Any) -> list[Any]:
    return split_at_commas(value) if isinstance(value, str) else [value]


def _fields_of(options: type) -> dict[str, Any]:
    hints = get_type_hints(options)
    descriptions = {each.arg_name: each.description for each in docstring_parser.parse(options.__doc__ or "").params}
    return {
        field.name: (hints[field.name], Field(field.default, description=descriptions.get(field.name)))
        for field in dataclasses.fields(options)
        if field.name != _NAMES_FILES
    }


RequestFields = create_model("RequestFields", __base__=ClientFields, **_fields_of(Options), **_fields_of(SubtitleStyle))
