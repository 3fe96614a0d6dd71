"""A copy of a video with subtitle tracks. Its pictures and its sound are not encoded again."""

import heapq
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from fractions import Fraction
from io import BytesIO
from itertools import pairwise
from pathlib import Path

import av
from av.container import InputContainer, OutputContainer
from av.subtitles.stream import SubtitleStream
from av.subtitles.subtitle import SubtitleSet

from asr.audio.media import open_container, open_file
from asr.core.errors import InputError, OptionError
from asr.core.results import Transcript
from asr.formats import SubtitleStyle, render
from asr.formats.style import text_language

CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm"}
_MILLISECOND = Fraction(1, 1000)


def embed_subtitles(
    video: str | os.PathLike[str],
    copy: str | os.PathLike[str],
    transcripts: Sequence[Transcript],
    style: SubtitleStyle | None = None,
) -> None:
    """Write a copy of the video with a further subtitle track for each transcript, tagged with its language.

    The copy's suffix chooses its container: .mp4, .m4v, .mov, .mkv or .webm.
    """
    video, copy, style = Path(video), Path(copy), style or SubtitleStyle()
    if not (container := CONTAINERS.get(copy.suffix.lower())):
        raise OptionError(f"subtitles can be embedded in {', '.join(CONTAINERS)}, not in {copy.name}", "embed")
    if copy.exists() and video.exists() and copy.samefile(video):
        raise OptionError(f"the copy would replace {video}", "embed")
    with ExitStack() as stack:
        source = stack.enter_context(open_container(stack.enter_context(open_file(video, str(video))), str(video)))
        if not source.streams.video:
            raise InputError(f"{video}: not a video, so subtitles cannot be embedded in it")
        try:
            target = stack.enter_context(av.open(stack.enter_context(copy.open("w+b")), "w", format=container))
            streams: list[Iterable[av.Packet]] = [_copied_packets(source, target)]
            streams += [_add_track(target, each, style, stack) for each in transcripts if each.text]
            target.mux(heapq.merge(*streams, key=_seconds))  # type: ignore[arg-type]
            target.close()
        except (av.FFmpegError, ValueError) as error:
            if isinstance(error, OptionError | InputError):
                raise
            raise InputError(f"{video}: cannot be copied into {copy.suffix}: {error}") from error


def _seconds(packet: av.Packet) -> float:
    return float((packet.dts or packet.pts or 0) * packet.time_base)


def _copied_packets(source: InputContainer, target: OutputContainer) -> Iterator[av.Packet]:
    """Add the video's own tracks, and return their packets. Data, such as a camera's time code, is left out."""
    target.metadata.update(source.metadata)
    target.set_chapters(source.chapters())
    copies = {}
    for stream in (stream for stream in source.streams if stream.type != "data"):
        copies[stream.index] = copy = target.add_stream_from_template(stream, opaque=True)
        copy.metadata.update(stream.metadata)
        copy.disposition = stream.disposition
    start_seconds = Fraction(max(0, source.start_time or 0), av.time_base)  # a player counts from there

    def packets() -> Iterator[av.Packet]:
        for packet in source.demux():
            if packet.size and packet.stream.index in copies:
                offset = round(start_seconds / packet.time_base)
                packet.pts, packet.dts = (None if time is None else time - offset for time in (packet.pts, packet.dts))
                packet.pts = packet.dts if packet.pts is None else packet.pts
                packet.stream = copies[packet.stream.index]
                yield packet

    return packets()


def _add_track(
    target: OutputContainer, transcript: Transcript, style: SubtitleStyle, stack: ExitStack
) -> list[av.Packet]:
    """Add a track in the container's kind of subtitles, and return its packets."""
    container = target.format.name
    is_styled = any(segment.look and segment.look.format == "ass" for segment in transcript.segments)
    format = {"webm": "vtt", "matroska": "ass" if is_styled else "srt"}.get(container, "ass")
    file = BytesIO(render(transcript, format, style).encode(errors="replace"))
    subtitles = stack.enter_context(av.open(file, "r", format={"vtt": "webvtt"}.get(format, format)))
    if container in ("mp4", "mov"):
        track, packets = _as_timed_text(subtitles, target)
    else:
        track = target.add_stream_from_template(subtitles.streams.subtitles[0])
        packets = [packet for packet in subtitles.demux() if packet.size]
    track.metadata["language"] = _three_letters(text_language(transcript, style), container)
    for packet in packets:
        packet.stream = track
    return packets


def _as_timed_text(ass: InputContainer, target: OutputContainer) -> tuple[SubtitleStream, list[av.Packet]]:
    """Encode ASS for MP4. That shows one text at a time, so cues that overlap are shown together while they do."""
    track = target.add_stream("mov_text")
    track.time_base = track.codec_context.time_base = _MILLISECOND
    track.codec_context.subtitle_header = ass.streams.subtitles[0].codec_context.extradata
    changes: dict[int, list[av.Packet]] = {}  # by time: the cues that start or end then
    for cue in ass.demux():
        for time in (cue.pts, cue.pts + cue.duration) if cue.pts is not None and cue.duration else ():
            changes.setdefault(round(time * cue.time_base / _MILLISECOND), []).append(cue)
    packets, shown = [], list[av.Packet]()
    for start_ms, end_ms in pairwise(sorted(changes)):
        shown = [cue for cue in shown + changes[start_ms] if (cue in shown) != (cue in changes[start_ms])]
        if shown:
            # An event's text is its ninth field.
            text = rb"{\r}\N".join([bytes(shown[0]), *(bytes(cue).split(b",", 8)[8] for cue in shown[1:])])
            packets.append(
                track.codec_context.encode_subtitle(SubtitleSet.create(text, 0, end_ms - start_ms, start_ms))
            )
            packets[-1].time_base = _MILLISECOND
    return track, packets


def _three_letters(language: str | None, container: str) -> str:
    """Return the code of ISO 639-2. MP4 has "deu" for German, and the others have "ger"."""
    from langcodes import Language

    try:
        return Language.get(language or "und").to_alpha3("T" if container == "mp4" else "B")
    except (LookupError, ValueError):
        return "und"
