"""A transcript in the format that was asked for."""

import json
import math
from collections.abc import Iterable, Sequence

from pydantic import TypeAdapter

from asr import Notice, Segment, Transcript, render
from asr.utils import LANGUAGE_NAMES
from serving.http import schemas
from serving.http.transcription_request import SUBTITLE_FORMATS, TranscriptionRequest

WARNINGS_HEADER = "X-Sayso-Warnings"
MAX_HEADER_BYTES = 2000  # proxies commonly allow 4 KB for all headers together
SEEK_FRAMES_PER_SECOND = 100
_VERBOSE_SEGMENT = TypeAdapter(schemas.VerboseSegment)


def media_type(asked: TranscriptionRequest) -> str:
    return {"vtt": "text/vtt", "srt": "text/plain", "text": "text/plain"}.get(asked.response_format, "application/json")


def reply_body(asked: TranscriptionRequest, transcript: Transcript) -> schemas.TranscriptReply | str:
    if asked.response_format in SUBTITLE_FORMATS:
        return render(transcript, asked.response_format, asked.style)
    if asked.response_format == "text":
        return f"{text}\n" if (text := full_text(transcript.segments)) else ""
    return json_reply(asked, transcript)


def json_reply(asked: TranscriptionRequest, transcript: Transcript) -> schemas.TranscriptReply:
    segments, target = transcript.segments, asked.options.target_language
    reply: schemas.TranscriptReply = {
        "text": full_text(segments),
        "usage": duration_usage(transcript.duration - asked.options.start),
        "languages": languages(segments),
        "warnings": [warning(notice) for notice in asked.warnings + transcript.warnings],
    }
    if asked.response_format in ("verbose_json", "diarized_json"):
        reply["task"], reply["duration"] = "translate" if target else "transcribe", transcript.duration
        reply["language"] = LANGUAGE_NAMES.get(target or transcript.language or "", "")
    if asked.response_format == "verbose_json":
        reply["segments"] = [_verbose_segment(index, segment) for index, segment in enumerate(segments)]
    if asked.response_format == "diarized_json":
        reply["segments"] = [speaker_segment(index, segment) for index, segment in enumerate(segments)]
    if asked.words:
        reply["words"] = words(segments)
    if asked.logprobs:
        reply["logprobs"] = logprobs(segments)
    if asked.subtitles:
        reply["srt"], reply["vtt"] = render(transcript, "srt", asked.style), render(transcript, "vtt", asked.style)
    if asked.transcript:
        reply["transcript"] = json.loads(render(transcript, "json", asked.style))
    return reply


def full_text(segments: Sequence[Segment]) -> str:
    return "".join(map(added_text, [None, *segments], segments))


def added_text(previous: Segment | None, segment: Segment) -> str:
    """Return what a segment adds to the text. Each turn of a named speaker is a line, with the name in front."""
    if previous and previous.speaker == segment.speaker:
        return segment.text
    return ("\n" if previous else "") + (f"{segment.speaker}: " if segment.speaker else "") + segment.text.lstrip()


def duration_usage(seconds: float) -> schemas.DurationUsage:
    return {"type": "duration", "seconds": math.ceil(seconds)}


def languages(segments: Iterable[Segment]) -> list[schemas.Language]:
    return [{"code": code} for code in dict.fromkeys(segment.language for segment in segments) if code]


def logprobs(segments: Iterable[Segment]) -> list[schemas.Logprob]:
    return [
        {"token": spelling.decode(errors="replace"), "logprob": logprob, "bytes": list(spelling)}
        for segment in segments
        for spelling, logprob in segment.token_logprobs
    ]


def words(segments: Iterable[Segment]) -> list[schemas.TimedWord]:
    timed = []
    for word in (word for segment in segments for word in segment.words):
        entry = schemas.TimedWord(word=word.word.strip(), start=word.start, end=word.end, probability=word.probability)
        if word.speaker:
            entry["speaker"] = word.speaker
        if word.unsure:
            entry["unsure"] = True
        timed.append(entry)
    return timed


def warning(notice: Notice) -> schemas.TranscriptWarning:
    return {"code": notice.code, "message": notice.message, "start": notice.start, "end": notice.end}


def warnings_header(notices: Iterable[Notice]) -> dict[str, str]:
    """Return the warnings as a JSON list, for the formats that have no room for them.

    If they do not all fit, those of each code become one, which counts them and spans their times.
    """
    entries = [warning(notice) for notice in notices]
    if len(json.dumps(entries)) > MAX_HEADER_BYTES:
        entries = [_summary(code, entries) for code in dict.fromkeys(entry["code"] for entry in entries)]
    return {WARNINGS_HEADER: json.dumps(entries)} if entries else {}


def _summary(code: str, entries: list[schemas.TranscriptWarning]) -> schemas.TranscriptWarning:
    alike = [entry for entry in entries if entry["code"] == code]
    message = f"{len(alike)} of these" + ("" if code.startswith("cue_") else "; a JSON format lists them")
    return {"code": code, "message": message, "start": alike[0]["start"], "end": alike[-1]["end"]}


def speaker_segment(index: int, segment: Segment) -> schemas.SpeakerSegment:
    return {
        "type": "transcript.text.segment",
        "id": f"seg_{index + 1:03}",
        "start": segment.start,
        "end": segment.end,
        "text": segment.text.strip(),
        "speaker": segment.speaker or "",
    }


def _verbose_segment(index: int, segment: Segment) -> schemas.VerboseSegment:
    entry = vars(segment) | {"id": index, "seek": round(segment.start * SEEK_FRAMES_PER_SECOND)}
    if not segment.speaker:
        del entry["speaker"]
    return _VERBOSE_SEGMENT.validate_python(entry)  # which keeps only the schema's fields
