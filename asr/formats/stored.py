"""The JSON transcript. It is a stored format: whatever one release writes, every later release reads.

Keys are spelled out, not taken from the dataclasses, so that renaming a field cannot change the file.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from asr.core.errors import InputError, OptionError
from asr.core.languages import parse_language
from asr.core.results import CueLook, Cut, Notice, Segment, Transcript, Turn, Word
from asr.formats.cues import cut_cues
from asr.formats.edits import even_edges, fit_words_to_text
from asr.formats.saved_cuts import cut_of
from asr.formats.speakers import talk_by_speaker
from asr.formats.stored_edits import SavedText, checksum_of, reconcile
from asr.formats.style import SubtitleStyle, given_limits

VERSION = 1  # a new key needs no new version, since readers skip the keys they don't know
_SEEK_FRAMES_PER_SECOND = 100
_MAX_SECONDS = 1e10
_CUT_KEYS = ("start", "end", "speech_start", "speech_end")
_LOOK_KEYS = ("format", "markup", "settings", "identifier", "implied")
_REQUIRED: Any = object()
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def to_json(transcript: Transcript, style: SubtitleStyle) -> str:
    """Words that have times are saved with the cues that `style` cuts them into, so that corrections move none."""
    if style.recut:
        transcript = replace(transcript, segments=tuple(replace(each, is_cue=False) for each in transcript.segments))
    document = {
        "version": VERSION,
        "text": transcript.text,
        "text_checksum": checksum_of(transcript.text),
        "language": transcript.language,
        "duration": transcript.duration,
        "model": transcript.model,
        "warnings": [
            {"code": notice.code, "message": notice.message, "start": notice.start, "end": notice.end}
            for notice in transcript.warnings
        ],
        "segments": [_segment_to_json(index, segment) for index, segment in enumerate(transcript.segments)],
    }
    if talks := talk_by_speaker(transcript):
        document["speakers"] = [
            {"speaker": speaker, "seconds": talk.seconds, "words": talk.words, "turns": talk.turns}
            for speaker, talk in talks.items()
        ]
    if transcript.turns:
        document["turns"] = [
            {"start": turn.start, "end": turn.end, "speaker": turn.speaker} for turn in transcript.turns
        ]
    if transcript.translated_into:
        document["translated_into"] = transcript.translated_into
    if transcript.subtitle_header:
        document["subtitle_header"] = transcript.subtitle_header
    if any(each.words for each in transcript.segments) and not any(each.is_cue for each in transcript.segments):
        document["cut_with"] = given_limits(style)
        document["cuts"] = [_cut_to_json(cut_of(cue)) for cue in cut_cues(transcript, style)]
    return _lay_out(document, "") + "\n"


def _cut_to_json(cut: Cut) -> dict[str, Any]:
    return {key: getattr(cut, key) for key in _CUT_KEYS} | ({"speaker": cut.speaker} if cut.speaker else {})


def _lay_out(document: dict[str, Any], indent: str) -> str:
    """Return JSON that a person can edit: a line for each key, and one for each word, turn or warning."""
    inner, item_indent = indent + "  ", indent + "    "
    lines = []
    for key, value in document.items():
        if isinstance(value, list) and value:
            items = [_lay_out(item, item_indent) if key == "segments" else _encode(item) for item in value]
            text = "[\n" + ",\n".join(item_indent + item for item in items) + f"\n{inner}]"
        else:
            text = _encode(value)
        lines.append(f'{inner}"{key}": {text}')
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def _segment_to_json(index: int, segment: Segment) -> dict[str, Any]:
    document = {
        "id": index,
        "seek": round(segment.start * _SEEK_FRAMES_PER_SECOND),
        "start": segment.start,
        "end": segment.end,
        "text": segment.text,
        "text_checksum": checksum_of(segment.text),
        "language": segment.language,
        "speaker": segment.speaker,
        "confidence": _finite(segment.confidence),
        "tokens": tuple(segment.tokens),
        "temperature": _finite(segment.temperature),
        "avg_logprob": _finite(segment.avg_logprob),
        "compression_ratio": _finite(segment.compression_ratio),
        "no_speech_prob": _finite(segment.no_speech_prob),
    }
    if segment.model:
        document["model"] = segment.model
    if segment.is_cue:
        document["is_cue"] = True
    if segment.starts_paragraph is not None:
        document["starts_paragraph"] = segment.starts_paragraph
    if look := segment.look:
        document["look"] = {"number": look.number} | {
            key: getattr(look, key) for key in _LOOK_KEYS if getattr(look, key)
        }
    if segment.words:
        document["words"] = [_word_to_json(word) for word in fit_words_to_text(segment).words]
    return document


def _word_to_json(word: Word) -> dict[str, Any]:
    document = {"word": word.word, "start": word.start, "end": word.end, "probability": _finite(word.probability)}
    document |= {"unsure": True} if word.unsure else {}
    return document if word.speaker is None else document | {"speaker": word.speaker}


def _finite(score: float) -> float | None:
    """JSON has no NaN or infinity, and an odd score is no reason to lose a transcript."""
    return score if math.isfinite(score) else None


def from_json(content: bytes, name: str) -> Transcript:
    """Read JSON that Sayso, openai-whisper or whisperX saved, with any corrections made in it."""
    try:
        return _read_document(_Object(json.loads(content)), name)
    except UnicodeDecodeError as error:
        raise InputError("not a JSON transcript: it is not UTF-8 text") from error
    except (ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"not a JSON transcript: {error}") from error


class _Object:
    """A JSON object that knows where in the file it is, so that a wrong value can be pointed at."""

    def __init__(self, values: Any, place: str = "") -> None:
        if not isinstance(values, dict):
            raise ValueError(f"{place or 'the top level'} must be an object")
        self._values = values
        self._prefix = f"{place}." if place else ""

    def has(self, key: str) -> bool:
        return self._values.get(key) is not None

    def text(self, key: str, default: Any = _REQUIRED) -> Any:
        return self._get(key, (str,), "text", default)

    def number(self, key: str, default: Any = _REQUIRED) -> Any:
        return self._get(key, (int, float), "a number", default)

    def flag(self, key: str) -> bool:
        return self._get(key, (bool,), "true or false", False)

    def seconds(self, key: str, default: Any = _REQUIRED) -> Any:
        value = self.number(key, default)
        if value is not None and not abs(value) < _MAX_SECONDS:  # NaN fails the comparison too
            raise ValueError(f"{self._prefix}{key} must be a time in seconds, not {value}")
        return value

    def integers(self, key: str) -> tuple[int, ...]:
        values = self._get(key, (list,), "a list", ())
        if not all(type(value) in (int, float) and value % 1 == 0 for value in values):
            raise ValueError(f"{self._prefix}{key} must hold whole numbers")
        return tuple(map(int, values))

    def mapping(self, key: str) -> dict[str, Any]:
        return self._get(key, (dict,), "an object", {})

    def child(self, key: str) -> "_Object":
        return _Object(self.mapping(key), f"{self._prefix}{key}")

    def objects(self, key: str, default: Any = _REQUIRED) -> Iterator["_Object"]:
        for index, values in enumerate(self._get(key, (list,), "a list", default)):
            yield _Object(values, f"{self._prefix}{key}[{index}]")

    def _get(self, key: str, types: tuple[type, ...], kind: str, default: Any) -> Any:
        value = self._values.get(key)
        if value is None:
            if default is _REQUIRED:
                raise ValueError(f"{self._prefix}{key} is missing")
            return default
        if type(value) not in types:
            raise ValueError(f"{self._prefix}{key} must be {kind}, not {value!r:.40}")
        return value


def _read_document(document: _Object, name: str) -> Transcript:
    version = document.number("version", VERSION)  # openai-whisper's files have none
    if version > VERSION:
        raise InputError(f"the transcript has version {version} and this release reads up to {VERSION}; upgrade Sayso")
    segments = _read_segments(document, name)
    return Transcript(
        segments=segments,
        language=language_code(document.text("language", None)),
        duration=document.seconds("duration", max((segment.end for segment in segments), default=0.0)),
        warnings=tuple(map(_read_notice, document.objects("warnings", ()))),
        model=document.text("model", None),
        turns=tuple(map(_read_turn, document.objects("turns", ()))),
        translated_into=language_code(document.text("translated_into", None)),
        cuts=tuple(map(_read_cut, document.objects("cuts", ()))),
        cut_with=document.mapping("cut_with"),
        subtitle_header=document.text("subtitle_header", ""),
    )


def _read_segments(document: _Object, name: str) -> tuple[Segment, ...]:
    saved = list(document.objects("segments"))
    checksums = [segment.text("text_checksum", None) for segment in saved]
    text = document.text("text", None)
    top = None if text is None else SavedText(text, document.text("text_checksum", None))
    return reconcile(top, [_read_segment(segment) for segment in saved], checksums, name)


def _read_segment(segment: _Object) -> Segment:
    avg_logprob = segment.number("avg_logprob", 0.0)
    return Segment(
        start=segment.seconds("start"),
        end=segment.seconds("end"),
        text=segment.text("text"),
        language=segment.text("language", None),
        speaker=segment.text("speaker", None),
        model=segment.text("model", None),
        words=tuple(_read_words(segment)),
        is_cue=segment.flag("is_cue"),
        look=_read_look(segment.child("look")) if segment.has("look") else None,
        starts_paragraph=segment.flag("starts_paragraph") if segment.has("starts_paragraph") else None,
        tokens=segment.integers("tokens"),
        confidence=segment.number("confidence", math.exp(min(avg_logprob, 0.0))),
        temperature=segment.number("temperature", 0.0),
        avg_logprob=avg_logprob,
        compression_ratio=segment.number("compression_ratio", 0.0),
        no_speech_prob=segment.number("no_speech_prob", 0.0),
    )


def _read_look(look: _Object) -> CueLook:
    return CueLook(number=look.number("number"), **{key: look.text(key, "") for key in _LOOK_KEYS})


def _read_words(segment: _Object) -> Iterator[Word]:
    """Yield the words. Those with no times, such as whisperX's numbers, share the gap between their neighbours."""
    saved = list(segment.objects("words", ()))
    stop = 0
    for is_timed, run in groupby(saved, lambda word: word.has("start") or word.has("end")):
        words = list(run)
        first, stop = stop, stop + len(words)
        if is_timed:
            yield from (_read_word(word, word.seconds("start"), word.seconds("end")) for word in words)
        else:
            end = saved[stop].seconds("start") if stop < len(saved) else segment.seconds("end")
            start = saved[first - 1].seconds("end") if first else min(segment.seconds("start"), end)
            edges = even_edges(start, max(start, end), len(words))
            yield from map(_read_word, words, edges, edges[1:])


def _read_word(word: _Object, start: float, end: float) -> Word:
    probability = word.number("probability" if word.has("probability") else "score", 1.0)  # whisperX's name
    return Word(
        word=word.text("word"),
        start=start,
        end=end,
        probability=probability,
        speaker=word.text("speaker", None),
        unsure=word.flag("unsure"),
    )


def _read_cut(cut: _Object) -> Cut:
    return Cut(**{key: cut.seconds(key) for key in _CUT_KEYS}, speaker=cut.text("speaker", ""))


def _read_turn(turn: _Object) -> Turn:
    return Turn(turn.seconds("start"), turn.seconds("end"), turn.text("speaker"))


def _read_notice(notice: _Object) -> Notice:
    start = notice.seconds("start", None)
    return Notice(notice.text("code"), notice.text("message"), start, notice.seconds("end", start))


def language_code(language: str | None) -> str | None:
    """A file may have a tag, or as openai-whisper's do, the name that its user typed."""
    try:
        return parse_language(language).code if language else None
    except OptionError:
        return language
