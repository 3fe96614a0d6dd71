"""Checks of a file's own framing, for wrong lengths and lost endings that FFmpeg passes over in silence."""

import os
import re
from typing import BinaryIO

SEARCH_BYTES = 65_536
# Programs that write WAV to a pipe cannot know its length, and put a number at least this large.
WAV_UNKNOWN_LENGTH = 0x7FFF0000
WAV_MAX_CHUNKS = 64
OGG_MAX_PAGE_BYTES = 65_307
OGG_FIRST_PAGE = b"OggS\0\2"
WEBM_PARENTS = (bytes.fromhex("18538067"), bytes.fromhex("1f43b675"))  # segment, cluster


def read_at(file: BinaryIO, offset: int, count: int) -> bytes:
    """Read without moving the position, which FFmpeg shares."""
    position = file.tell()
    file.seek(offset)
    data = file.read(count)
    file.seek(position)
    return data


def size_bytes(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size


def distance_to(file: BinaryIO, data: bytes, offset: int) -> int | None:
    """Return how far past `offset` `data` next occurs."""
    if read_at(file, offset, len(data)) == data:
        return 0
    for start in range(offset, size_bytes(file), SEARCH_BYTES):
        if (found := read_at(file, start, SEARCH_BYTES + len(data)).find(data)) >= 0:
            return start + found - offset
    return None


def wav_outruns_header(file: BinaryIO) -> bool:
    """Whether samples go on past the length in a WAV header, as when a recorder died before updating it."""
    if (data := _wav_data(file)) is None:
        return False
    end = data.stop + len(data) % 2
    if end + 8 > size_bytes(file):
        return False
    return not (_starts_chunk_or_tag(file, end) or _starts_chunk_or_tag(file, data.stop))  # some omit the padding


def ends_abruptly(file: BinaryIO, format_name: str) -> bool:
    """Whether the file stops before its framing says it should."""
    match format_name:
        case "wav":
            data = _wav_data(file)
            return data is not None and len(data) < WAV_UNKNOWN_LENGTH and data.stop > size_bytes(file)
        case "mp3":
            return _mp3_ends_abruptly(file)
        case "ogg":
            return _ogg_ends_abruptly(file)
        case "matroska,webm":
            return _webm_ends_abruptly(file)
    return False


def next_ogg_link(file: BinaryIO, offset: int) -> int | None:
    """Return where the next of several joined Ogg files starts, if one does just after the page at `offset`."""
    found = read_at(file, offset + 1, 4 * OGG_MAX_PAGE_BYTES).find(OGG_FIRST_PAGE)
    return None if found < 0 else offset + 1 + found


def tag_bytes(data: bytes) -> int:
    """Return the length of the MP3 tag that `data` starts with, or 0."""
    if data.startswith(b"ID3") and len(data) >= 10:
        return 10 + (data[6] << 21 | data[7] << 14 | data[8] << 7 | data[9])
    if data.startswith(b"APETAGEX"):
        return 32 + int.from_bytes(data[12:16], "little")
    return 128 if data.startswith(b"TAG") else 0


def _wav_data(file: BinaryIO) -> range | None:
    """Return the bytes that a WAV header says are samples."""
    if read_at(file, 0, 4) != b"RIFF":
        return None
    offset = 12
    for _ in range(WAV_MAX_CHUNKS):
        header = read_at(file, offset, 8)
        length = int.from_bytes(header[4:], "little")
        offset += 8
        if header.startswith(b"data"):
            return range(offset, offset + length)
        offset += length + length % 2
    return None


def _starts_chunk_or_tag(file: BinaryIO, offset: int) -> bool:
    header = read_at(file, offset, 16)
    fits = offset + 8 + int.from_bytes(header[4:8], "little") <= size_bytes(file) + 1
    return bool(tag_bytes(header) or (re.match(rb"[\w ]{4}", header) and fits))


def _mp3_ends_abruptly(file: BinaryIO) -> bool:
    first_frame = read_at(file, tag_bytes(read_at(file, 0, 16)), 64)
    # The optional header has flags, a frame count and a byte count.
    header = re.search(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})", first_frame, re.DOTALL)
    return header is not None and int.from_bytes(header[1]) > size_bytes(file)


def _ogg_ends_abruptly(file: BinaryIO) -> bool:
    tail = read_at(file, max(0, size_bytes(file) - OGG_MAX_PAGE_BYTES), OGG_MAX_PAGE_BYTES)
    page = tail[max(0, tail.rfind(b"OggS\0")) :]
    if len(page) < 27:
        return True
    # Many recorders never flag their last page, so only an incomplete page counts.
    lengths = page[27 : 27 + page[26]]
    return len(page) < 27 + page[26] + sum(lengths)


def _webm_ends_abruptly(file: BinaryIO) -> bool:
    offset, end = 0, size_bytes(file)
    while offset < end:
        # An element is an id and a length. The leading zeros of each say how many bytes it takes.
        header = read_at(file, offset, 20).ljust(20, b"\x80")
        id_bytes = 9 - header[0].bit_length()
        length_bytes = 9 - header[id_bytes].bit_length()
        if id_bytes > 4 or length_bytes > 8:
            return False  # damage, which the decoder reports
        unknown = (1 << 7 * length_bytes) - 1
        length = int.from_bytes(header[id_bytes : id_bytes + length_bytes]) & unknown
        is_open_ended = length == unknown and header[:id_bytes] in WEBM_PARENTS
        offset += id_bytes + length_bytes + (0 if is_open_ended else length)
    return offset > end
