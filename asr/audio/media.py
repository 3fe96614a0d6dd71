"""Open a file, work out what it is, and choose its audio track."""

import math
import os
import re
import stat
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Discard, Disposition

from asr.audio import containers
from asr.core.errors import InputError

G711_FORMATS = {".ul": "mulaw", ".ulaw": "mulaw", ".mulaw": "mulaw", ".al": "alaw", ".alaw": "alaw"}
# Bare sequences of frames. FFmpeg makes up their timestamps, and guesses their duration from the bit rate.
UNTIMED_FORMATS = {"mp3", "aac", "ac3", "eac3", "amr", "loas", "dts"}
FORMATS_THAT_STATE_DURATION = {"mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm", "flac", "aiff", "caf", "wv"}
PLAUSIBLE_RATES = range(1000, 3_000_000)  # beyond these, resampling a single packet could exhaust memory
MAX_PACKET_STEP_SECONDS = 10.0  # a larger step between two packets is a jump of the clock


class MediaFile:
    """One audio track of an open file."""

    def __init__(self, path: Path, name: str, track: int | None) -> None:
        self.name = name
        with ExitStack() as stack:
            self.file = stack.enter_context(open_file(path, name))
            self.container = stack.enter_context(open_container(self.file, name))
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
        return self.stated_seconds is None and containers.ends_abruptly(self.file, self.container.format.name)

    def seek(self, seconds: float) -> bool:
        """Move to a packet at or before this time. If it returns False, the file must be opened again."""
        with suppress(av.FFmpegError, OSError):
            if Flags.ts_discont in Flags(self.container.format.flags):
                return self._skip_packets(seconds)
            self.container.seek(int((self.origin_seconds + seconds) * av.time_base))
            return next(self._packet_seconds(), math.inf) <= seconds + 0.1
        return False

    def has_audio_after(self, seconds: float) -> bool:
        """Tell without decoding, and whatever the header claims. The file must then be opened again."""
        with suppress(av.FFmpegError, OSError):
            self.container.seek(int((self.origin_seconds + seconds) * av.time_base))
        with suppress(av.FFmpegError, OSError, IndexError):
            return any(packet_seconds > seconds for packet_seconds in self._packet_seconds())
        return False

    def open_next_link(self, offset: int) -> bool:
        """Move on to an Ogg file joined on after `offset`. FFmpeg does so itself only if the format stays the same."""
        if self.container.format.name != "ogg":
            return False
        if (start := containers.next_ogg_link(self.file, max(offset, self._link_offset))) is None:
            return False
        position = self.file.tell()
        self.file.seek(0)
        try:
            container = open_container(self.file, self.name, skip_bytes=start)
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

    def _skip_packets(self, seconds: float) -> bool:
        """Read up to this time without decoding, in a format whose timestamps may start again. False if they do."""
        for before, after in pairwise(self._packet_seconds()):
            if not 0 <= after - before <= MAX_PACKET_STEP_SECONDS:
                return False
            if after >= seconds:
                return after <= seconds + 0.5
        return False

    def _packet_seconds(self) -> Iterator[float]:
        tick_seconds = float(self.stream.time_base or 0)
        for packet in self.container.demux(self.stream):
            if packet.size and packet.pts is not None:
                yield packet.pts * tick_seconds - self.origin_seconds

    def _stated_seconds(self) -> float | None:
        """Return where the header says that this track ends, if it says so. A video may well go on for longer."""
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


def open_file(path: Path, name: str) -> BinaryIO:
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


def open_container(file: BinaryIO, name: str, skip_bytes: int = 0) -> InputContainer:
    head = containers.read_at(file, 0, 12)
    if not head:
        raise InputError(f"{name}: the file is empty")
    # No protocol has this name, so a playlist cannot make FFmpeg open another file or a URL.
    options = {"protocol_whitelist": "none", "skip_initial_bytes": str(skip_bytes)}
    g711 = None if head.startswith((b"RIFF", b".snd")) else G711_FORMATS.get(Path(name).suffix.lower())
    if g711:
        options |= {"sample_rate": "8000", "ch_layout": "mono"}
    elif containers.wav_outruns_header(file):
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
        stream = max(tracks, key=lambda stream: (is_decodable(stream), Disposition.default in stream.disposition))
    elif 0 <= track < len(tracks):
        stream = tracks[track]
    else:
        listing = ", ".join(f"{index} ({describe(stream)})" for index, stream in enumerate(tracks))
        raise InputError(f"{name}: no audio track {track}; it has {listing}")
    if not is_decodable(stream):
        raise InputError(f"{name}: not audio that can be decoded")
    return stream


def is_decodable(stream: av.AudioStream) -> bool:
    codec = stream.codec_context
    return codec is not None and codec.sample_rate in PLAUSIBLE_RATES and codec.channels > 0


def describe(stream: av.AudioStream) -> str:
    facts = [stream.codec_context.name, stream.layout.name] if is_decodable(stream) else ["cannot be decoded"]
    if stream.language and stream.language.isalpha() and stream.language != "und":
        facts.append(stream.language)
    if Disposition.default in stream.disposition:
        facts.append("default")
    return ", ".join(facts)
