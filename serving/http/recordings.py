"""A first look at a recording, so that one that cannot be served is refused before it waits its turn."""

from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import av

from asr import Options
from asr.audio.media import MediaFile
from serving.http.errors import ApiError
from serving.http.orders import Order


def inspect(path: Path, name: str, order: Order, max_seconds: float) -> float | None:
    """The length that the header claims, if it claims one. Reads the disk, so it belongs on a worker thread."""
    options = order.options
    with closing(MediaFile(path, name, options.audio_track)) as media:
        if order.response_format == "diarized_json" and media.channels == 1 and not options.channel_names:
            message = f"{name} has one channel, and diarized_json can tell speakers apart only by their channels"
            raise ApiError(400, message, param="response_format", code="unsupported_value")
        # A header can be wrong either way, so it only decides whether to look.
        may_be_too_long = min(media.expected_seconds or float("inf"), options.end or float("inf")) > max_seconds
        if options.start >= max_seconds or (may_be_too_long and _has_audio_after(media, max_seconds)):
            raise too_long(name, max_seconds)
        return media.expected_seconds


def stopping_past(options: Options, max_seconds: float) -> Options:
    """For a header that understates: decoding ends just past the limit, and the transcript's duration shows it."""
    return replace(options, end=min(options.end or float("inf"), max_seconds + 0.001))


def too_long(name: str, max_seconds: float) -> ApiError:
    message = f"{name} is longer than the limit of {max_seconds:,} seconds"
    return ApiError(413, message, param="file", code="audio_too_long")


def _has_audio_after(media: MediaFile, seconds: float) -> bool:
    """Found by seeking, since decoding hours of audio takes most of a minute."""
    timestamp_seconds = media.origin_seconds + seconds
    with suppress(av.FFmpegError, OSError):
        media.container.seek(int(timestamp_seconds * av.time_base))
    with suppress(av.FFmpegError, OSError, IndexError):
        for packet in media.container.demux(media.stream):
            if packet.size and packet.pts is not None and packet.pts * packet.time_base > timestamp_seconds:
                return True
    return False
