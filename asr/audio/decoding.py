"""Turn a track's packets into frames, carrying on past damage."""

from collections.abc import Iterator
from dataclasses import dataclass

import av

from asr.audio import framing
from asr.audio.media import MediaFile
from asr.core.errors import InputError

MAX_FAILED_READS = 1000  # in a row, before the rest of the file is given up
MAX_PACKET_SECONDS = 1.0  # a damaged packet that claims more is not believed
MAX_UNTIMED_PACKET_BYTES = 4096  # more than any real frame: the parser has swept junk in with it


@dataclass(frozen=True)
class Damage:
    """Audio that could not be decoded, and the best guess at its length."""

    seconds: float


def decode(media: MediaFile) -> Iterator[av.AudioFrame | Damage]:
    codec, has_timestamps = media.stream.codec_context, media.has_timestamps
    tick_seconds = float(media.stream.time_base or 0)
    good_bytes = good_ticks = tag_end = 0
    has_failed = False
    for packet in _packets(media):
        if packet is None:
            has_failed = True
            yield Damage(0.0)
            continue
        try:
            frames = codec.decode(packet)
        except av.FFmpegError:
            has_failed = True
        else:
            if has_timestamps or packet.size <= MAX_UNTIMED_PACKET_BYTES:
                good_bytes += packet.size
                good_ticks += packet.duration or 0
                yield from frames
                continue

        packet_seconds = min((packet.duration or 0) * tick_seconds, MAX_PACKET_SECONDS)
        if has_timestamps:
            yield Damage(packet_seconds)
            continue
        # MP3 files joined end to end have tags between their frames, which are neither damage nor time.
        offset = packet.pos or 0
        tag_end = max(tag_end, offset + framing.tag_bytes(bytes(packet)))
        if offset >= tag_end:
            # With no timestamps to pick up from, only the bit rate says how long the lost bytes lasted.
            yield Damage(packet.size / good_bytes * good_ticks * tick_seconds if good_bytes else packet_seconds)
    if has_failed and not good_bytes:
        raise InputError(f"{media.name}: none of its audio can be decoded")


def _packets(media: MediaFile) -> Iterator[av.Packet | None]:
    """The track's packets, with None for each failed read."""
    failed_reads = 0
    while failed_reads < MAX_FAILED_READS:
        try:
            for packet in media.container.demux(media.stream):
                # An empty packet tells a decoder that the stream is over, so only the last may be one.
                if packet.size:
                    failed_reads = 0
                    yield packet
            yield packet
            return
        except (av.FFmpegError, OSError):
            failed_reads += 1
            yield None
