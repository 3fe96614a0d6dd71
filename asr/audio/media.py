"""Open a file, work out what it is, and choose its audio track."""

import os
import re
import stat
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer
from av.stream import Discard, Disposition

from asr.audio import framing
from asr.core.errors import InputError

G711_FORMATS = {".ul": "mulaw", ".ulaw": "mulaw", ".mulaw": "mulaw", ".al": "alaw", ".alaw": "alaw"}
# Bare sequences of frames. FFmpeg makes up their timestamps, and guesses their duration from the bit rate.
UNTIMED_FORMATS = {"mp3", "aac", "ac3", "eac3", "amr", "loas", "dts"}
FORMATS_THAT_STATE_DURATION = {"mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm", "flac", "aiff", "caf", "wv"}
PLAUSIBLE_RATES = range(1000, 3_000_000)  # beyond these, resampling a single packet could exhaust memory


class MediaFile:
    """One audio track of an open file."""

    def __init__(self, path: Path, name: str, track: int | None) -> None:
        self.name = name
        with ExitStack() as stack:
            self.file = stack.enter_context(_open_file(path, name))
            self.container = stack.enter_context(_open_container(self.file, name))
            self.stream = _choose_track(self.container, name, track)
            stack.pop_all()
        for stream in self.container.streams:
            if stream is not self.stream:
                stream.discard = Discard.all
        self._link_offset = 0
        self.channels: int = self.stream.codec_context.channels
        self.has_timestamps = self.container.format.name not in UNTIMED_FORMATS
        self.origin_seconds = (self.container.start_time or 0) / av.time_base  # the timestamp that a player calls zero
        self.stated_seconds = self._stated_seconds()
        self.expected_seconds = self.stated_seconds or (self.container.duration or 0) / av.time_base or None

    def ends_abruptly(self) -> bool:
        return self.stated_seconds is None and framing.ends_abruptly(self.file, self.container.format.name)

    def open_next_link(self, offset: int) -> bool:
        """Move on to an Ogg file joined on after `offset`. FFmpeg does so itself only if the format stays the same."""
        if self.container.format.name != "ogg":
            return False
        if (start := framing.next_ogg_link(self.file, max(offset, self._link_offset))) is None:
            return False
        position = self.file.tell()
        self.file.seek(0)
        try:
            container = _open_container(self.file, self.name, skip_bytes=start)
            stream = _choose_track(container, self.name, None)
        except InputError:
            self.file.seek(position)
            return False
        self.container.close()
        self.container, self.stream, self._link_offset = container, stream, start
        return True

    def close(self) -> None:
        self.container.close()
        self.file.close()

    def _stated_seconds(self) -> float | None:
        """Where the header says that this track ends, if it says so. A video may well go on for longer."""
        container, stream = self.container, self.stream
        if container.format.name not in FORMATS_THAT_STATE_DURATION:
            return None
        if container.format.name == "matroska,webm":
            if match := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
                hours, minutes, seconds = map(float, match.groups())
                return 3600 * hours + 60 * minutes + seconds - self.origin_seconds
        elif stream.duration and stream.time_base:
            return float(((stream.start_time or 0) + stream.duration) * stream.time_base) - self.origin_seconds
        return None


def _open_file(path: Path, name: str) -> BinaryIO:
    try:
        mode = path.stat().st_mode
        if stat.S_ISREG(mode):
            # Opened by descriptor, the file has no name for FFmpeg to guess a format, URL or pattern from.
            return open(os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)), "rb")
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise InputError(f"{name}: no such file") from None
    except PermissionError:
        raise InputError(f"{name}: no permission to read it") from None
    except OSError as error:
        raise InputError(f"{name}: cannot be read ({error.strerror})") from None
    raise InputError(f"{name}: is {'a folder' if stat.S_ISDIR(mode) else 'a device or socket'}, not a file")


def _open_container(file: BinaryIO, name: str, skip_bytes: int = 0) -> InputContainer:
    head = framing.read_at(file, 0, 12)
    if not head:
        raise InputError(f"{name}: the file is empty")
    # No protocol has this name, so a playlist cannot make FFmpeg open another file or a URL.
    options = {"protocol_whitelist": "none", "skip_initial_bytes": str(skip_bytes)}
    g711 = None if head.startswith((b"RIFF", b".snd")) else G711_FORMATS.get(Path(name).suffix.lower())
    if g711:
        options |= {"sample_rate": "8000", "ch_layout": "mono"}
    elif framing.wav_outruns_header(file):
        options["ignore_length"] = "1"
    try:
        return av.open(file, "r", format=g711, container_options=options, metadata_errors="replace")
    except (av.FFmpegError, OSError):
        if head[4:8] == b"ftyp":
            raise InputError(f"{name}: the MP4 index is missing or damaged; the file may be cut off") from None
        raise InputError(f"{name}: not audio, or not in a known format") from None


def _choose_track(container: InputContainer, name: str, track: int | None) -> av.AudioStream:
    tracks = container.streams.audio
    if not tracks:
        is_video = container.streams.video and container.format.name != "tty" and "_pipe" not in container.format.name
        raise InputError(f"{name}: {'a video with no sound' if is_video else 'not audio'}")
    if track is None:
        stream = max(tracks, key=lambda stream: (_is_decodable(stream), Disposition.default in stream.disposition))
    elif 0 <= track < len(tracks):
        stream = tracks[track]
    else:
        listing = ", ".join(f"{index} ({_describe(stream)})" for index, stream in enumerate(tracks))
        raise InputError(f"{name}: no audio track {track}; it has {listing}")
    if not _is_decodable(stream):
        raise InputError(f"{name}: not audio that can be decoded")
    return stream


def _is_decodable(stream: av.AudioStream) -> bool:
    codec = stream.codec_context
    return codec is not None and codec.sample_rate in PLAUSIBLE_RATES and codec.channels > 0


def _describe(stream: av.AudioStream) -> str:
    facts = [stream.codec_context.name, stream.layout.name] if _is_decodable(stream) else ["cannot be decoded"]
    if stream.language and stream.language.isalpha() and stream.language != "und":
        facts.append(stream.language)
    if Disposition.default in stream.disposition:
        facts.append("default")
    return ", ".join(facts)
