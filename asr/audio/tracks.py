"""What is told of a file before it is transcribed: its header, which tracks to read, and who has a channel."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.stream import Disposition

from asr.audio.channels import SILENT_POWER, SPAN_SAMPLES
from asr.audio.media import MediaFile, describe, is_decodable
from asr.audio.recording import BLOCK_SAMPLES, Recording
from asr.audio.resampler import SAMPLE_RATE
from asr.core.errors import InputError
from asr.core.results import Notice

MAX_TRACKS = 16  # that are compared
EXCERPTS = 6  # of each track, spread over the file
MAX_LAG_SAMPLES = SAMPLE_RATE // 10  # codecs delay their tracks differently
LOUD = 0.05  # a span's power, to that of the track's loudest
CORRELATED = 0.4
ALTERNATIVE = (
    Disposition.dub | Disposition.comment | Disposition.karaoke | Disposition.descriptions | Disposition.visual_impaired
)

# Telling whether each speaker has a channel.
HEARD_SECONDS = 600.0
HEARD_CHANNELS = 16
# Ratios of power.
AUDIBLE = 0.01  # a span to the loudest
DOMINANT = 10  # a channel to the next loudest


@dataclass(frozen=True)
class _Track:
    number: int
    description: str
    language: str | None
    is_surround: bool
    is_default: bool
    is_labelled_alternative: bool


def choose_tracks(path: Path, name: str) -> tuple[list[int | None], list[Notice]]:
    """Return the numbers of the tracks to read, and a notice of the choice. A lone track is None, with no notice.

    Each person's track is read, and other versions of the same programme are not.
    """
    with closing(MediaFile(path, name, None)) as media:
        streams, seconds = media.container.streams.audio, media.expected_seconds
        tracks = [_track(number, stream) for number, stream in enumerate(streams) if is_decodable(stream)]
    if len(tracks) == 1:
        return [None], []
    ranked = sorted(tracks, key=lambda track: (not track.is_default, track.is_labelled_alternative))[:MAX_TRACKS]
    sounds = {track: _excerpts(path, name, track.number, seconds) for track in ranked}
    main = next((track for track in ranked if sounds[track].var() > SILENT_POWER), ranked[0])

    chosen = [main]
    for track in ranked:
        if track is main or _is_version_of(track, main):
            continue
        if not any(_contains(sounds[other], sounds[track]) for other in chosen):
            chosen = [other for other in chosen if not _contains(sounds[track], sounds[other])] + [track]
    chosen.sort(key=tracks.index)
    return [track.number for track in chosen], [_notice(chosen, [track for track in tracks if track not in chosen])]


def _track(number: int, stream: av.AudioStream) -> _Track:
    title = " ".join(stream.metadata.get(key, "") for key in ("title", "name", "handler_name")).lower()
    return _Track(
        number=number,
        description=describe(stream),
        language=None if stream.language == "und" else stream.language,
        is_surround=stream.codec_context.channels > 2,
        is_default=Disposition.default in stream.disposition,
        is_labelled_alternative=bool(stream.disposition & ALTERNATIVE) or "comment" in title or "descri" in title,
    )


def _is_version_of(track: _Track, main: _Track) -> bool:
    """Whether the file's own labels say that `track` is a dub, a commentary or a downmix."""
    was_picked = main.is_default and main.number > 0 and not track.is_default  # muxers mark the first track unasked
    is_dub = bool(track.language and main.language) and track.language != main.language
    return was_picked or is_dub or track.is_labelled_alternative or track.is_surround or main.is_surround


def _excerpts(path: Path, name: str, track: int, seconds: float | None) -> np.ndarray:
    """Return the same few blocks of any track, end to end."""
    excerpts = np.zeros((EXCERPTS, BLOCK_SAMPLES), np.float32)
    step_seconds = max(BLOCK_SAMPLES / SAMPLE_RATE, (seconds or 0) / EXCERPTS)
    for index, excerpt in enumerate(excerpts):
        try:
            with Recording(path, name=name, track=track, start=index * step_seconds) as recording:
                block = next(recording.blocks(), excerpt)
        except InputError:  # reading the track itself will report it
            break
        excerpt[: len(block)] = block
    return excerpts.reshape(-1)


def _contains(whole: np.ndarray, part: np.ndarray) -> bool:
    """Whether most of what is loud in `part` is loud in `whole` too, as it is in a copy or in a mix."""
    size = 2 ** (len(whole) + MAX_LAG_SAMPLES).bit_length()
    by_lag = np.fft.irfft(np.fft.rfft(whole, size) * np.fft.rfft(part, size).conj())
    lags = np.arange(-MAX_LAG_SAMPLES, MAX_LAG_SAMPLES + 1)
    aligned = np.roll(part, lags[np.abs(by_lag[lags]).argmax()])

    whole_spans, part_spans = whole.reshape(-1, SPAN_SAMPLES), aligned.reshape(-1, SPAN_SAMPLES)
    whole_power, part_power = whole_spans.var(axis=1), part_spans.var(axis=1)
    covariance = np.abs((whole_spans * part_spans).mean(axis=1))
    is_audible = whole_power > LOUD**2 * whole_power.max()
    is_shared = is_audible & (covariance > CORRELATED * np.sqrt(whole_power * part_power))
    is_loud = part_power > max(LOUD * part_power.max(), SILENT_POWER)
    return bool(is_loud.any() and is_shared[is_loud].mean() > 0.8)


def _notice(read: list[_Track], left: list[_Track]) -> Notice:
    def listing(tracks: list[_Track]) -> str:
        return ", ".join(f"{track.number} ({track.description})" for track in tracks)

    others = f"; left out as other versions: {listing(left)}" if left else ""
    return Notice("audio_tracks", f"audio tracks read: {listing(read)}{others}. audio_track chooses one")


class AudioHeader(NamedTuple):
    channels: int
    expected_seconds: float | None  # the header's claim
    exceeds_limit: bool


def read_header(path: Path, name: str, track: int | None = None, limit_seconds: float | None = None) -> AudioHeader:
    """Return a track's header, and whether it has audio after `limit_seconds`, whatever the header claims."""
    with closing(MediaFile(path, name, track)) as media:
        exceeds_limit = limit_seconds is not None and media.has_audio_after(limit_seconds)
        return AudioHeader(media.channels, media.expected_seconds, exceeds_limit)


def has_speaker_channels(path: Path, name: str, track: int | None, channels: int) -> bool:
    """Whether the channels take turns: most of the time one is far louder than the rest, and not always the same."""
    if channels == 1:
        return False
    powers = np.array([_span_powers(path, name, track, each) for each in range(min(channels, HEARD_CHANNELS))])
    second, loudest = np.sort(powers, axis=0)[-2:]  # [spans]
    is_audible = loudest > AUDIBLE * loudest.max(initial=0)
    is_dominated = is_audible & (loudest > DOMINANT * second)
    return len(set(powers.argmax(0)[is_dominated])) > 1 and bool(2 * is_dominated.sum() >= is_audible.sum())


def _span_powers(path: Path, name: str, track: int | None, channel: int) -> list[float]:
    with Recording(path, name=name, track=track, channel=channel, end=HEARD_SECONDS) as recording:
        return [
            float(block[first : first + SPAN_SAMPLES].var())
            for block in recording.blocks()
            for first in range(0, len(block), SPAN_SAMPLES)
        ]
