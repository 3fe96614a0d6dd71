"""Builders of test recordings, made from samples/. Arrays are float32 at 16 kHz, [samples] or [channels, samples].

Functions that write a file take its path first, choose the container by its suffix, and return the path.
"""

import json
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import soundfile
from av.stream import Disposition

RATE = 16_000
SAMPLES = Path(__file__).parent.parent / "samples"
MANIFEST = {
    Path(row["audio"]).stem: row
    for row in map(json.loads, (SAMPLES / "manifest.jsonl").read_text(encoding="utf-8").splitlines())
}
CODECS = {
    ".aac": "aac",
    ".al": "pcm_alaw",
    ".flac": "flac",
    ".m4a": "aac",
    ".mkv": "pcm_s16le",
    ".mp3": "libmp3lame",
    ".mp4": "aac",
    ".ogg": "libopus",
    ".opus": "libopus",
    ".ts": "aac",
    ".ul": "pcm_mulaw",
    ".wav": "pcm_s16le",
    ".webm": "libopus",
}
FAST_ENCODING = {"aac": {"aac_coder": "fast"}, "libopus": {"compression_level": "0"}}
VIDEO_FRAMES_PER_SECOND = 5


def path(name: str) -> Path:
    return SAMPLES / MANIFEST[name]["audio"]


def text(*names: str) -> str:
    return " ".join(MANIFEST[name]["text"] for name in names)


def speech(*names: str) -> np.ndarray:
    """The named samples, end to end."""
    return join(*(soundfile.read(path(name), dtype="float32")[0] for name in names))


def silence(seconds: float) -> np.ndarray:
    return np.zeros(round(seconds * RATE), np.float32)


def noise(seconds: float, decibels: float, seed: int = 0) -> np.ndarray:
    return gain(np.random.default_rng(seed).standard_normal(round(seconds * RATE), np.float32), decibels)


def chord(seconds: float) -> np.ndarray:
    """A C major chord with a tremolo: sound that is not speech."""
    phase = 2 * np.pi * np.arange(round(seconds * RATE)) / RATE
    notes = sum(np.sin(hertz * phase) for hertz in (262, 330, 392))
    return (notes / 12 * (0.6 + 0.4 * np.cos(2 * phase))).astype(np.float32)


def gain(samples: np.ndarray, decibels: float) -> np.ndarray:
    return samples * 10 ** (decibels / 20)


def join(*parts: np.ndarray) -> np.ndarray:
    return np.concatenate(parts, axis=-1)


def channels(*sides: np.ndarray) -> np.ndarray:
    """One channel for each array, the shorter ones ending in silence."""
    length = max(map(len, sides))
    return np.stack([np.pad(side, (0, length - len(side))) for side in sides])


def without_pauses(samples: np.ndarray) -> np.ndarray:
    """The same speech with every pause shortened to 0.1 s, which leaves nowhere good to cut."""
    frames = samples[: len(samples) // 160 * 160].reshape(-1, 160)
    is_loud = np.abs(frames).max(axis=1) > 0.01
    return frames[np.convolve(is_loud, np.ones(11), "same") > 0].reshape(-1)


def write(
    file: Path,
    samples: np.ndarray,
    *,
    codec: str | None = None,
    rate: int | None = None,
    options: dict[str, str] | None = None,
    retime: Callable[[float], float | None] | None = None,
) -> Path:
    """Encode at `rate` (8 kHz for .ul and .al). `options` go to the muxer, such as {"live": "1"} for browser WebM.

    `retime` maps each packet's time in seconds to a new one, or to None to leave the packet out.
    """
    container_format = {".ul": "mulaw", ".al": "alaw"}.get(file.suffix)
    with av.open(f"file:{file}", "w", format=container_format, container_options=options) as container:
        stream = _add_audio(
            container, codec or CODECS[file.suffix], rate or (8000 if container_format else RATE), samples
        )
        container.start_encoding()
        for packet in _encode(stream, samples):
            if retime is not None:
                if (seconds := retime(float(packet.pts * packet.time_base))) is None:
                    continue
                packet.pts = packet.dts = round(seconds / packet.time_base)
            container.mux(packet)
    return file


def write_with_gap(file: Path, samples: np.ndarray, start: float, end: float) -> Path:
    """A stream that has lost its packets from `start` to `end` seconds."""
    return write(file, samples, retime=lambda seconds: None if start <= seconds < end else seconds)


def write_joined(file: Path, *parts: tuple[np.ndarray, int]) -> Path:
    """Whole files of (samples, rate), byte after byte."""
    file.write_bytes(b"".join(write(file, samples, rate=rate).read_bytes() for samples, rate in parts))
    return file


def write_video(
    file: Path,
    tracks: Sequence[np.ndarray] = (),
    *,
    seconds: float = 20,
    audio_delay: float = 0,
    default_track: int = 0,
    edit: Callable[[list[av.AudioStream]], None] | None = None,
) -> Path:
    """A black video with any number of audio tracks, which start `audio_delay` seconds after the picture."""
    with av.open(file, "w") as container:
        video = container.add_stream("mpeg4", rate=VIDEO_FRAMES_PER_SECOND, width=64, height=64)
        streams = [_add_audio(container, CODECS[file.suffix], RATE, samples) for samples in tracks]
        if streams:
            streams[default_track].disposition = Disposition.default
        if edit:
            edit(streams)
        container.start_encoding()
        packets = []
        for index in range(round(seconds * VIDEO_FRAMES_PER_SECOND)):
            packets += video.encode(_picture(index))
        packets += video.encode(None)
        for stream, samples in zip(streams, tracks, strict=True):
            packets += _encode(stream, samples, audio_delay)
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return file


def write_with_cover_art(file: Path, samples: np.ndarray) -> Path:
    """A FLAC or MP3 file with a picture, and a title that is not UTF-8."""
    with av.open(file, "w", metadata_encoding="latin-1") as container:
        container.metadata["title"] = "café"
        audio = _add_audio(container, CODECS[file.suffix], RATE, samples)
        cover = container.add_stream("png", width=64, height=64, pix_fmt="rgb24")
        cover.disposition = Disposition.attached_pic
        container.mux(cover.encode(_picture(0)) + cover.encode(None))
        container.mux(_encode(audio, samples))
    return file


def damage(file: Path, start: float = 0.4, end: float = 0.5, *, zeros: bool = False) -> Path:
    """Overwrite the bytes between two fractions of the file's length."""
    data = bytearray(file.read_bytes())
    first, last = int(start * len(data)), int(end * len(data))
    data[first:last] = bytes(last - first) if zeros else np.random.default_rng(0).bytes(last - first)
    file.write_bytes(data)
    return file


def cut_off(file: Path, kept: float = 2 / 3) -> Path:
    data = file.read_bytes()
    file.write_bytes(data[: int(kept * len(data))])
    return file


def misstate_wav_length(file: Path, length_bytes: int) -> Path:
    data = bytearray(file.read_bytes())
    field = data.index(b"data") + 4
    data[field : field + 4] = length_bytes.to_bytes(4, "little")
    file.write_bytes(data)
    return file


def _add_audio(container, codec: str, rate: int, samples: np.ndarray) -> av.AudioStream:
    return container.add_stream(codec, rate=rate, layout=_layout(samples), options=FAST_ENCODING.get(codec, {}))


def _layout(samples: np.ndarray) -> str:
    return f"{len(np.atleast_2d(samples))}c"


def _encode(stream: av.AudioStream, samples: np.ndarray, delay: float = 0) -> list[av.Packet]:
    packets = []
    for start in range(0, samples.shape[-1], 1024):
        interleaved = np.atleast_2d(samples)[:, start : start + 1024].T.reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(interleaved, np.float32), "flt", _layout(samples))
        frame.sample_rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), start + round(delay * RATE)
        packets += stream.encode(frame)
    return packets + stream.encode(None)


def _picture(index: int) -> av.VideoFrame:
    frame = av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8), "rgb24")
    frame.pts, frame.time_base = index, Fraction(1, VIDEO_FRAMES_PER_SECOND)
    return frame
