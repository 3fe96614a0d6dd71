"""Turn a track's packets into frames, carrying on past damage."""

from collections.abc import Iterator
from dataclasses import dataclass

import av
import numpy as np

from asr.audio import containers
from asr.audio.media import MediaFile
from asr.core.errors import InputError

MAX_FAILED_READS = 1000  # in a row, before the rest of the file is given up
MAX_PACKET_SECONDS = 1.0  # a damaged packet that claims more is not believed
MAX_UNTIMED_PACKET_BYTES = 4096  # more than any real frame: the parser has swept junk in with it
AMR_PAUSE_TYPES = {"amrnb": (8, 9, 10, 11, 15), "amrwb": (9, 14, 15)}  # frames of 20 ms, by 3GPP TS 26.101 and 26.201


@dataclass(frozen=True)
class Damage:
    """Audio that could not be decoded, and the best guess at its length."""

    seconds: float


def decode(media: MediaFile) -> Iterator[av.AudioFrame | Damage]:
    decoded = _decode_timed(media) if media.has_timestamps else _decode_untimed(media)
    is_damaged = False
    for item in decoded:
        yield item
        if not isinstance(item, Damage):
            yield from decoded
            return
        is_damaged = True
    if is_damaged:
        raise InputError(f"{media.name}: none of its audio can be decoded")


def _decode_timed(media: MediaFile) -> Iterator[av.AudioFrame | Damage]:
    for packet, frames in _decode_packets(media):
        if frames is None:
            yield Damage(_seconds(packet))
        else:
            yield from frames


def _decode_untimed(media: MediaFile) -> Iterator[av.AudioFrame | Damage]:
    """Decode, timing lost bytes by the bit rate so far, since there are no timestamps to pick up from."""
    good_bytes, good_seconds = 0, 0.0
    tag_end = 0  # files joined end to end have tags between their frames, which are neither damage nor time
    # FFmpeg's AAC reader skips junk without a trace, even in packet positions, so look for its packets in the file.
    hides_junk, hidden_bytes = media.container.format.name == "aac", 0
    for packet, frames in _decode_packets(media):
        offset = (packet.pos or 0) + hidden_bytes
        is_good = frames is not None and packet.size <= MAX_UNTIMED_PACKET_BYTES
        lost_bytes = 0 if is_good else packet.size
        if is_good and hides_junk and packet.size:
            distance = containers.distance_to(media.file, bytes(packet), offset)
            hides_junk, lost_bytes = distance is not None, distance or 0
            hidden_bytes += lost_bytes
        if lost_bytes or not is_good:
            tag_end = max(tag_end, offset + containers.tag_bytes(containers.read_at(media.file, offset, 16)))
            if offset >= tag_end:
                yield Damage(lost_bytes / good_bytes * good_seconds if good_bytes else _seconds(packet))
        if is_good and frames:
            good_bytes += packet.size
            for frame in frames:
                good_seconds += frame.samples / frame.sample_rate
                yield frame


def _decode_packets(media: MediaFile) -> Iterator[tuple[av.Packet, list[av.AudioFrame] | None]]:
    """Yield each packet with its frames, or with None if it is damaged. A failed read is an empty, damaged packet."""
    failed_reads = offset = 0
    while failed_reads < MAX_FAILED_READS:
        codec = media.stream.codec_context
        try:
            for packet in media.container.demux(media.stream):
                if packet.size:  # an empty one would tell the decoder that the stream is over
                    failed_reads, offset = 0, packet.pos or offset
                    yield packet, _try_decode(codec, packet)
            yield av.Packet(), _try_decode(codec, None)
            return
        except (av.FFmpegError, OSError):
            if not media.open_next_link(offset):
                failed_reads += 1
                yield av.Packet(), None


def _try_decode(codec: av.AudioCodecContext, packet: av.Packet | None) -> list[av.AudioFrame] | None:
    try:
        return codec.decode(packet)
    except av.FFmpegError:
        return _amr_pause(codec, packet)


def _amr_pause(codec: av.AudioCodecContext, packet: av.Packet | None) -> list[av.AudioFrame] | None:
    """Return the silence that an AMR comfort-noise or no-data frame stands for. FFmpeg's decoders refuse those."""
    if not (packet and codec.name in AMR_PAUSE_TYPES and bytes(packet)[0] >> 3 & 15 in AMR_PAUSE_TYPES[codec.name]):
        return None
    frame = av.AudioFrame.from_ndarray(np.zeros((1, codec.sample_rate // 50), np.float32), "fltp", "mono")
    frame.sample_rate, frame.pts = codec.sample_rate, packet.pts
    if packet.time_base:
        frame.time_base = packet.time_base
    return [frame]


def _seconds(packet: av.Packet) -> float:
    if not (packet.duration and packet.time_base):
        return 0.0
    return min(max(0.0, float(packet.duration * packet.time_base)), MAX_PACKET_SECONDS)
