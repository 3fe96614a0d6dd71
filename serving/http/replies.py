"""A transcript in the format that was ordered."""

import json
import math
from collections.abc import Iterable, Sequence

from starlette.responses import JSONResponse, Response

from asr import Notice, Segment, Transcript, render
from asr.core.languages import NAMES
from serving.http import schemas
from serving.http.orders import SUBTITLE_FORMATS, Order

WARNINGS_HEADER = "X-Sayso-Warnings"
MAX_HEADER_BYTES = 2000  # proxies commonly allow 4 KB for all headers together
SEEK_FRAMES_PER_SECOND = 100


def respond(order: Order, transcript: Transcript) -> Response:
    body, headers = reply_body(order, transcript), warnings_header(order.warnings + transcript.warnings)
    if isinstance(body, str):
        return Response(
            body, headers=headers, media_type="text/vtt" if order.response_format == "vtt" else "text/plain"
        )
    return JSONResponse(body, headers=headers)


def reply_body(order: Order, transcript: Transcript) -> schemas.TranscriptReply | str:
    if order.response_format in SUBTITLE_FORMATS:
        return render(transcript, order.response_format, order.style)
    if order.response_format == "text":
        return f"{text}\n" if (text := full_text(transcript.segments)) else ""
    return json_reply(order, transcript)


def json_reply(order: Order, transcript: Transcript) -> schemas.TranscriptReply:
    segments, task = transcript.segments, order.options.task
    reply: schemas.TranscriptReply = {
        "text": full_text(segments),
        "usage": duration_usage(transcript.duration - order.options.start),
        "languages": languages(segments),
        "warnings": [warning(notice) for notice in order.warnings + transcript.warnings],
    }
    if order.response_format in ("verbose_json", "diarized_json"):
        reply["task"], reply["duration"] = task, transcript.duration
        reply["language"] = "english" if task == "translate" else NAMES.get(transcript.language or "", "")
    if order.response_format == "verbose_json":
        reply["segments"] = [_verbose_segment(index, segment) for index, segment in enumerate(segments)]
    if order.response_format == "diarized_json":
        reply["segments"] = [speaker_segment(index, segment) for index, segment in enumerate(segments)]
    if order.words:
        reply["words"] = words(segments)
    if order.logprobs:
        reply["logprobs"] = logprobs(segments)
    if order.subtitles:
        reply["srt"], reply["vtt"] = render(transcript, "srt", order.style), render(transcript, "vtt", order.style)
    return reply


def full_text(segments: Sequence[Segment]) -> str:
    return "".join(map(added_text, [None, *segments], segments))


def added_text(previous: Segment | None, segment: Segment) -> str:
    """What a segment adds to the text. Each turn of a named speaker is a line, with the name in front."""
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
        timed.append(entry)
    return timed


def warning(notice: Notice) -> schemas.TranscriptWarning:
    return {"code": notice.code, "message": notice.message, "start": notice.start, "end": notice.end}


def warnings_header(notices: Iterable[Notice]) -> dict[str, str]:
    """As many warnings as fit, as a JSON list, for the formats that have no room for them."""
    listed: list[schemas.TranscriptWarning] = []
    for entry in map(warning, notices):
        if len(json.dumps([*listed, entry])) <= MAX_HEADER_BYTES:
            listed.append(entry)
    return {WARNINGS_HEADER: json.dumps(listed)} if listed else {}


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
    entry: schemas.VerboseSegment = {
        "id": index,
        "seek": round(segment.start * SEEK_FRAMES_PER_SECOND),
        "start": segment.start,
        "end": segment.end,
        "text": segment.text,
        "tokens": list(segment.tokens),
        "temperature": segment.temperature,
        "avg_logprob": segment.avg_logprob,
        "compression_ratio": segment.compression_ratio,
        "no_speech_prob": segment.no_speech_prob,
        "confidence": segment.confidence,
        "language": segment.language,
    }
    if segment.speaker:
        entry["speaker"] = segment.speaker
    return entry
