"""Cues written as SRT and WebVTT."""

import re

from asr.core.results import Transcript
from asr.formats.frames import Frame, frames_of
from asr.formats.lines import clock, label, one_line
from asr.formats.markup import BOTTOM_CENTRE, WORD_JOINER, escape
from asr.formats.style import SubtitleStyle
from asr.formats.subtitle_reader import is_timing

_TIME_STAMP = re.compile(r"\d:\d\d?[,.:]\d")
_VTT_ROWS = ("", "line:50%", "line:0")  # from the bottom
_VTT_COLUMNS = ("align:left", "", "align:right")


def to_srt(transcript: Transcript, style: SubtitleStyle) -> str:
    blocks = []
    for number, frame in enumerate(frames_of(transcript, style), start=1):
        lines = [frame.directed(escape(label(speaker), "srt") + line) for speaker, line in frame.lines("srt")]
        place = "" if frame.place == BOTTOM_CENTRE or frame.keeps_tags("srt") else rf"{{\an{frame.place}}}"
        settings = frame.cue.look.settings if frame.cue.look and frame.is_from("srt") else ""
        blocks.append(f"{number}\n{_timing(frame, ',', settings)}\n{place}{_spoil_timings(lines)}\n\n")
    return "".join(blocks)


def to_vtt(transcript: Transcript, style: SubtitleStyle) -> str:
    header = transcript.subtitle_header
    blocks = [f"{_without_arrows(header).strip() if header.startswith('WEBVTT') else 'WEBVTT'}\n\n"]
    for frame in frames_of(transcript, style):
        lines = [_voice(speaker) + frame.directed(line) for speaker, line in frame.lines("vtt")]
        row, column = divmod(frame.place - 1, 3)
        settings, look = f"{_VTT_ROWS[row]} {_VTT_COLUMNS[column]}", frame.cue.look
        if look and frame.is_from("vtt"):
            settings = look.settings
            if look.identifier and frame.keeps_tags("vtt"):  # no two cues may have the same
                blocks.append(f"{_without_arrows(one_line(look.identifier))}\n")
        blocks.append(f"{_timing(frame, '.', settings)}\n{_spoil_timings(lines)}\n\n")
    return "".join(blocks)


def _voice(speaker: str) -> str:
    return f"<v {escape(speaker, 'vtt')}>" if speaker else ""


def _without_arrows(text: str) -> str:
    return text.replace("-->", "-- >")


def _spoil_timings(lines: list[str]) -> str:
    """Keep lines from passing for a cue's times. Some readers take any line with two times, whatever is between."""
    return "\n".join(
        line.replace(":", f":{WORD_JOINER}") if is_timing(line) or len(_TIME_STAMP.findall(line)) > 1 else line
        for line in map(_without_arrows, lines)  # a tag that ends in "--" would make one
    )


def _timing(frame: Frame, decimal_mark: str, settings: str) -> str:
    times = " --> ".join(f"{clock(ms // 1000)}{decimal_mark}{ms % 1000:03}" for ms in (frame.start_ms, frame.end_ms))
    return one_line(f"{times} {_without_arrows(settings)}")
