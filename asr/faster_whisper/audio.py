"""Decoding a whole file into memory."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np

from asr import InputError
from asr.audio import SAMPLE_RATE, Recording
from asr.faster_whisper.utils import get_logger

File = str | os.PathLike[str] | BinaryIO


def decode_audio(input_file: File, sampling_rate: int = SAMPLE_RATE, split_stereo: bool = False) -> Any:
    """Return float32 samples, or with `split_stereo` those of the left and of the right channel."""
    if sampling_rate == SAMPLE_RATE and not split_stereo:
        return _decode_for_recognition(input_file)
    channels = _decode_plainly(input_file, sampling_rate, "stereo" if split_stereo else "mono")
    return tuple(channels) if split_stereo else channels[0]


def _decode_for_recognition(file: File, name: str | None = None) -> np.ndarray:
    """Decode as every front door does: gaps keep their length, channels do not cancel, and damage is reported."""
    if isinstance(file, str | os.PathLike):
        with Recording(Path(file), name=name) as recording:
            samples = np.concatenate([np.zeros(0, np.float32), *recording.blocks()])
        for notice in recording.warnings:
            get_logger().warning("%s: %s", recording.name, notice)
        return samples
    with tempfile.TemporaryDirectory(prefix="sayso-") as folder:
        with (path := Path(folder, "audio")).open("wb") as copy:
            shutil.copyfileobj(file, copy)
        return _decode_for_recognition(path, str(getattr(file, "name", "the audio")))


def _decode_plainly(file: File, rate: int, layout: str) -> np.ndarray:
    """[channels, samples]. A `Recording` has only one rate, and takes crosstalk out of a channel."""
    resampler = av.AudioResampler("s16p", layout, rate)  # with integers, FFmpeg's mix keeps the level
    pieces: list[np.ndarray] = [np.zeros((av.AudioLayout(layout).nb_channels, 0), np.int16)]
    source = f"file:{os.fspath(file)}" if isinstance(file, str | os.PathLike) else file
    try:
        with av.open(source, "r", metadata_errors="ignore") as container:
            for frame in container.decode(audio=0):
                frame.pts = None
                pieces += [each.to_ndarray() for each in resampler.resample(frame)]
        pieces += [each.to_ndarray() for each in resampler.resample(None)]
    except (av.FFmpegError, IndexError, ValueError) as error:
        raise InputError(f"{getattr(file, 'name', file)}: cannot be decoded ({error})") from error
    return np.concatenate(pieces, axis=1).astype(np.float32) / 2**15
