"""A copy of a recording that is silent wherever its transcript has a redaction mark."""

import math
import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import av
import numpy as np

from asr.audio.clock import Clock, FaultLog
from asr.audio.media import MediaFile
from asr.audio.resampler import resample
from asr.core.errors import InputError, OptionError
from asr.core.results import Transcript
from asr.formats.edits import fit_words_to_text
from asr.text.letters import spoken_letters
from asr.text.marks import REDACTION_MARK

CODECS = {".flac": "flac", ".wav": "pcm_s16le"}
MARGIN_SECONDS = 0.1  # words' times are seldom further off
REACH_SECONDS = 1.0  # into a gap beside a mark, where a model may have left out a digit or a syllable
SECONDS_A_LETTER = 0.08
BLOCK_SAMPLES = 2**16
# Speech that has no text here has not been searched.
_UNSEARCHED = ("missing_text", "hallucination", "guessed_ending", "token_limit", "repetition", "unwritten_speech")


def write_redacted_audio(
    audio: str | os.PathLike[str], copy: str | os.PathLike[str], transcript: Transcript, track: int | None = None
) -> None:
    """Write the sound of a recording as .flac or .wav, with what has been redacted from its transcript silenced.

    The copy has the same clock, rate and channels, and no tags or pictures. `track` counts from 0.
    """
    audio, copy = Path(audio), Path(copy)
    if not (codec := CODECS.get(copy.suffix.lower())):
        raise OptionError(f"redacted audio is written as {' or '.join(CODECS)}, not as {copy.name}", "redacted_audio")
    if copy.exists() and audio.exists() and copy.samefile(audio):
        raise OptionError(f"the copy would replace {audio}", "redacted_audio")
    if transcript.translated_into:
        raise OptionError("a translation does not say when each word was spoken, so it cannot silence them")
    with closing(MediaFile(audio, str(audio), track)) as media:
        if track is None and len(media.container.streams.audio) > 1:
            raise InputError(f"{audio}: it has several audio tracks, and a redacted copy has one; give audio_track")
        try:
            seconds = _write(media, copy, codec, np.array(list(silent_stretches(transcript))))
        except (av.FFmpegError, ValueError) as error:
            copy.unlink(missing_ok=True)
            raise InputError(f"{audio}: cannot be copied into {copy.suffix}: {error}") from error
    if seconds < transcript.duration - REACH_SECONDS:
        copy.unlink()
        raise InputError(
            f"{audio}: it ends at {seconds:.1f} s, so a transcript of {transcript.duration:.1f} s is not its"
        )


def silent_stretches(transcript: Transcript) -> Iterator[tuple[float, float]]:
    """Yield starts and ends in seconds, in any order. A segment without word times is silenced whole."""
    timed = sorted(
        each
        for segment in map(fit_words_to_text, transcript.segments)
        for each in [(word.start, word.end, word.word) for word in segment.words]
        or [(segment.start, segment.end, segment.text)]
    )
    # A word that lasts longer than it takes to say may hold the end or the start of the one beside it.
    sure_seconds = [min(end - start, SECONDS_A_LETTER * len(spoken_letters(text))) for start, end, text in timed]
    for index, (start, end, text) in enumerate(timed):
        if REDACTION_MARK.search(text):
            before = timed[index - 1][0] + sure_seconds[index - 1] if index else -math.inf
            after = timed[index + 1][1] - sure_seconds[index + 1] if index + 1 < len(timed) else math.inf
            start, end = max(min(before, start), start - REACH_SECONDS), min(max(after, end), end + REACH_SECONDS)
            yield start - MARGIN_SECONDS, end + MARGIN_SECONDS
    # Only a part of the recording may have been transcribed.
    yield 0, timed[0][0] - REACH_SECONDS if timed else math.inf
    yield min(max((end for _, end, _ in timed), default=0) + REACH_SECONDS, transcript.duration), math.inf
    for notice in transcript.warnings:
        if notice.code in _UNSEARCHED and notice.start is not None and notice.end is not None:
            yield notice.start, notice.end


def _write(media: MediaFile, copy: Path, codec: str, stretches: np.ndarray) -> float:
    """Copy the track, and return its length in seconds."""
    rate, layout, position = media.stream.codec_context.sample_rate, f"{media.channels}c", 0
    with copy.open("w+b") as file, av.open(file, "w", format=copy.suffix[1:].lower()) as target:
        stream = target.add_stream(codec, rate=rate, layout=layout)
        assert isinstance(stream, av.AudioStream)
        for array in resample(Clock(media, FaultLog()).frames(), {}, rate):
            for first in range(0, array.shape[1], BLOCK_SAMPLES):
                block = array[:, first : first + BLOCK_SAMPLES]
                if len(block) != media.channels:  # a gap in the audio, or a change of layout
                    block = block.mean(0, keepdims=True).repeat(media.channels, 0)
                samples = np.ascontiguousarray((block.T * 2**15).round().clip(-(2**15), 2**15 - 1), np.int16)
                bounds = (stretches * rate - position).clip(0, len(samples)).astype(int)
                for start, stop in bounds[bounds[:, 0] < bounds[:, 1]]:
                    samples[start:stop] = 0
                frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "s16", layout)
                frame.sample_rate, frame.pts = rate, position
                target.mux(stream.encode(frame))
                position += len(samples)
        target.mux(stream.encode(None))
    return position / rate
