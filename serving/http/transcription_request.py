"""What a request asks for: its fields, in any client's dialect, as a model, `Options` and a kind of reply."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from asr import InputError, ModelInfo, Notice, OptionError, Options, SubtitleStyle, Transcript, parse_script
from asr.utils import MAX_BEAMS, check_range
from serving.http.errors import ApiError
from serving.http.fields import ClientFields, RequestFields, ResponseFormat
from serving.options import NO_DEFAULTS, alignment_defaults, for_request

DEFAULT_BEAMS = 5
SUBTITLE_FORMATS = ("srt", "vtt")
INCLUDABLE = ("logprobs", "subtitles", "transcript")
SYNONYMS = {"max_completion_tokens": "max_tokens", "vad_filter": "vad"}


@dataclass(frozen=True, kw_only=True)
class TranscriptionRequest:
    model: str
    options: Options
    style: SubtitleStyle
    response_format: ResponseFormat
    stream: bool
    words: bool
    logprobs: bool
    subtitles: bool  # within a JSON reply or the last event
    transcript: bool  # the saved JSON, likewise
    warnings: tuple[Notice, ...]
    text: Transcript | None = None  # to be aligned
    numbers_channels: bool = False  # each is transcribed apart, and its speakers' names begin with its number


def parse_request(
    sent: Mapping[str, Any],
    models: Mapping[str, ModelInfo],
    defaults: Options = NO_DEFAULTS,
    *,
    translate: bool = False,
    wants_words: bool = False,
) -> TranscriptionRequest:
    """Parse a form's texts or JSON values. `as_api_error` makes a 4xx of whatever this raises.

    With `wants_words`, words are timed if the model can do that.
    """
    fields = RequestFields.model_validate(dict(sent))
    model = choose_model(fields.model, models)
    given: dict[str, Any] = _given(fields, Options) | _beams(fields)
    given |= {name: value for synonym, name in SYNONYMS.items() if (value := getattr(fields, synonym)) is not None}
    if fields.keywords:
        given["hotwords"] = [*given.get("hotwords", ()), *fields.keywords]
    if translate:
        given["task"] = "translate"
    if known_speakers := _known_speakers(fields):
        given["known_speakers"] = known_speakers
    if fields.response_format == "diarized_json":  # to turn off one way to its speakers asks for the other
        if given.get("diarize") is False:
            given["split_channels"] = True
        elif given.get("split_channels") is False:
            given["diarize"] = True

    is_subtitle_file = fields.response_format in SUBTITLE_FORMATS
    subtitles = "subtitles" in fields.include or (is_subtitle_file and fields.stream)
    words = "word" in fields.timestamp_granularities or given.get("word_timestamps", defaults.word_timestamps)
    # Subtitles are cut and timed by their words. Aligning those changes none of the text.
    given["word_timestamps"] = words or (model.word_timestamps and (subtitles or is_subtitle_file or wants_words))
    options, warnings = for_request(defaults, given)
    return TranscriptionRequest(
        model=model.name,
        options=options,
        style=SubtitleStyle(**_given(fields, SubtitleStyle)),
        response_format=fields.response_format,
        stream=fields.stream,
        words=words,
        logprobs="logprobs" in fields.include,
        subtitles=subtitles,
        transcript="transcript" in fields.include,
        warnings=(*warnings, *_unused(fields, words)),
    )


def choose_model(name: str, models: Mapping[str, ModelInfo]) -> ModelInfo:
    """Choose a model by its name or its hub id. OpenAI's names, and an empty one, mean the default model."""
    if model := loaded_model(name, models):
        return model
    bare_name = name.removeprefix("openai/")
    if not models:
        message = "this server has no speech model"
    elif bare_name in ("", "whisper-1") or bare_name.startswith("gpt-"):
        return next(iter(models.values()))
    else:
        message = f"the model {name[:100]!r} is not loaded for speech, only {', '.join(models)}"
    raise ApiError(404, message, param="model", code="model_not_found")


def loaded_model(name: str, models: Mapping[str, ModelInfo]) -> ModelInfo | None:
    return models.get(name) or next((model for model in models.values() if model.source == name), None)


def _given(fields: ClientFields, options: type) -> dict[str, Any]:
    names = fields.model_fields_set & {field.name for field in dataclasses.fields(options)} - {
        *(fields.model_extra or ())
    }
    return {name: getattr(fields, name) for name in names}


def _beams(fields: ClientFields) -> dict[str, int | None]:
    check_range("n", fields.n, 1, MAX_BEAMS)
    if not fields.use_beam_search:
        is_turned_off = "use_beam_search" in fields.model_fields_set and "beam_size" not in fields.model_fields_set
        return {"beam_size": None} if is_turned_off else {}
    return {"beam_size": fields.n or _given(fields, Options).get("beam_size", DEFAULT_BEAMS)}


def _known_speakers(fields: ClientFields) -> list[str]:
    names, clips = fields.known_speaker_names, fields.known_speaker_references
    if len(names) != len(clips) or not all(clip.startswith("data:") for clip in clips):
        message = "known_speaker_references must have one data URL for each of known_speaker_names"
        raise OptionError(message, "known_speaker_references")
    if any("=" in name for name in names):
        raise OptionError("known_speaker_names cannot have = in a name", "known_speaker_names")
    return [f"{name}={clip}" for name, clip in zip(names, clips, strict=True)]


def _unused(fields: ClientFields, words: bool) -> list[Notice]:
    extra = dict(fields.model_extra or {})
    # Audio is always cut at the pauses that voice activity finds, which is all that these two ask for.
    names = [name for name, value in extra.items() if not (name.startswith("chunking_strategy") and _is_plain(value))]
    names += [f"include[]={item}" for item in fields.include if item not in INCLUDABLE]
    if (fields.n or 1) > 1 and not fields.use_beam_search:
        names.append("n without use_beam_search")
    if not fields.stream and not fields.response_format.endswith("json"):
        names += [f"include[]={item} with {fields.response_format}" for item in fields.include if item == "logprobs"]
        names += ["word times with text"] if words and fields.response_format == "text" else []
    listing = ", ".join(ascii(name[:50])[1:-1] for name in names[:20])
    return [Notice("hint_unused", f"these have no effect here: {listing}")] if names else []


def _is_plain(strategy: Any) -> bool:
    return strategy in ("auto", "server_vad", {"type": "server_vad"})


def parse_alignment(
    sent: Mapping[str, Any], models: Mapping[str, ModelInfo], defaults: Options
) -> TranscriptionRequest:
    """Parse a form's parts or JSON values. The reply is verbose_json by default, and any JSON has the words."""
    fields = dict(sent)
    text = fields.pop("text", None)
    if text is None:
        raise ApiError(400, "the request has no text to align", param="text", code="missing_required_parameter")
    if not isinstance(text, str | bytes | dict):
        raise ApiError(400, "send one text: plain text, subtitles or a JSON transcript", param="text")
    if fields.get("response_format") in ("text", "diarized_json"):
        message = "an alignment's response_format is verbose_json, json, srt or vtt"
        raise ApiError(400, message, param="response_format", code="unsupported_value")
    try:
        script = parse_script(json.dumps(text) if isinstance(text, dict) else text)
    except InputError as error:
        raise ApiError(400, str(error), param="text") from None
    fields["response_format"] = fields.get("response_format") or "verbose_json"
    return replace(parse_request(fields, models, alignment_defaults(defaults)), text=script, words=True)
