"""The way in for every mode: a recording waits to be admitted, is opened, and is accounted for at its end."""

import asyncio
import hashlib
import math
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path
from string import ascii_uppercase
from typing import NamedTuple, cast

import numpy as np
import xxhash

from asr.audio import Recording, Samples
from asr.audio.tracks import choose_tracks
from asr.core.errors import InputError
from asr.core.results import Notice, Segment, Span, Transcript, Turn
from asr.core.threads import PriorityName, use_threads_of
from asr.engine.requests import Priority
from asr.pipeline.admission import LONG_BYTES, LONG_SECONDS, Admission, priority_of
from asr.pipeline.channel import Channel
from asr.pipeline.plan import Plan
from asr.pipeline.spans import warnings_for

MAX_CHANNELS = 16  # to split


Mode = Callable[["Intake"], AsyncGenerator[Segment]]


class Source(NamedTuple):
    """Where one voice of a recording is: a track, and with `split_channels` a channel of it, with its speaker."""

    track: int | None
    channel: int | None = None
    speaker: str | None = None


class Intake:
    """One recording. A mode finds its `sources` known, and opens those that it wants."""

    priority: Priority

    def __init__(
        self,
        plan: Plan,
        audio: Path | Samples,
        name: str | None,
        priority: PriorityName | None,
        admission: Admission,
        checkpoint: tuple[Path, str] | None = None,
    ) -> None:
        """`checkpoint` is a file for a long recording's progress, and a text that stands for the options and models."""
        self.plan = plan
        self.audio = audio
        self.sources: list[Source] = []
        self.channels: list[Channel] = []
        self.turns: list[Turn] = []  # if it is diarized
        self.subtitle_header = ""  # of subtitles that are aligned
        self.expected_seconds: float | None = None
        self.queued_seconds: float | None = None  # once it has been admitted
        self._name, self._given_priority, self._admission, self._checkpoint = name, priority, admission, checkpoint
        self._unread: Recording | None = None  # opened for its header

    async def segments(self, mode: Mode) -> AsyncGenerator[Segment]:
        """Wait to be admitted, and then yield the mode's segments."""
        queued_at = time.monotonic()
        use_threads_of(self._given_priority or "short")
        self._unread, is_long = await asyncio.to_thread(self._read_header)
        self.priority = priority_of(self._given_priority, is_long)
        use_threads_of(cast(PriorityName, self.priority.name.lower()))
        slot = self._admission.slot(self.priority, is_long)
        try:
            if not slot.is_free:  # no file stays open while it waits
                self._close_files()
            await slot.acquire()
            self.queued_seconds = time.monotonic() - queued_at
            if self._checkpoint and is_long:
                await asyncio.to_thread(self._open_checkpoint, *self._checkpoint)
            async with aclosing(mode(self)) as segments:
                async for segment in segments:
                    async with slot.waiting_for_reader():
                        yield segment
        finally:
            self.plan.engine.close()
            self._close_files()
            slot.release()
        if 0 < self.plan.options.start >= self.seconds:
            raise InputError(f"{self.channels[0].recording.name}: start is past its end at {self.seconds:.1f} s")

    def is_long(self) -> bool:
        """Read the header, and no more."""
        recording, is_long = self._read_header()
        recording.close()
        return is_long

    def open(self, source: Source) -> Recording:
        if self._unread and source == self.sources[0] and source.channel is None:
            recording, self._unread = self._unread, None
            return recording
        start, end = self.plan.options.start, self.plan.options.end
        return Recording(self.audio, name=self._name, track=source.track, channel=source.channel, start=start, end=end)

    async def open_channels(self, sources: Sequence[Source]) -> list[Channel]:
        recordings = await asyncio.to_thread(lambda: [self.open(source) for source in sources])
        self.channels = [
            Channel(self.plan, recording, index, self.priority, self._admission)
            for index, recording in enumerate(recordings)
        ]
        return self.channels

    @property
    def seconds(self) -> float:
        return max((channel.recording.seconds for channel in self.channels), default=0.0)

    @property
    def done_seconds(self) -> float:
        return min((channel.done_seconds for channel in self.channels), default=0.0)

    @property
    def language_probabilities(self) -> Mapping[str, float]:
        return self.plan.language_probabilities

    @property
    def warnings(self) -> tuple[Notice, ...]:
        from_audio = [notice for channel in self.channels for notice in channel.recording.warnings]
        notices = [*self.plan.warnings, *from_audio, *warnings_for(self.spans)]
        return tuple(sorted(dict.fromkeys(notices), key=lambda notice: notice.start or 0))

    @property
    def spans(self) -> tuple[Span, ...]:
        spans = (span for channel in self.channels for span in channel.record.spans)
        return tuple(replace(span, rejected_text="") if self.plan.options.redacts else span for span in spans)

    def transcript(self, segments: list[Segment]) -> Transcript:
        seconds_by_language: defaultdict[str | None, float] = defaultdict(float)
        for segment in segments:
            seconds_by_language[segment.language] += segment.end - segment.start
        language = max(seconds_by_language, key=seconds_by_language.__getitem__, default=self.plan.language)
        return Transcript(
            segments=tuple(segments),
            language=language,
            duration=self.seconds,
            warnings=self.warnings,
            model=self.plan.name,
            turns=tuple(sorted(self.turns, key=lambda turn: turn.start)),
            spans=self.spans,
            translated_into=self.plan.options.target_language,
            subtitle_header=self.subtitle_header,
        )

    def _open_checkpoint(self, path: Path, identity: str) -> None:
        if isinstance(self.audio, Samples):
            content = xxhash.xxh3_128(np.ascontiguousarray(self.audio.array).data, self.audio.rate)
        else:
            with self.audio.open("rb") as file:
                content = hashlib.file_digest(file, xxhash.xxh3_128)  # type: ignore[arg-type, assignment]
        self.plan.engine.checkpoint.open(path, f"{content.hexdigest()} {identity}")

    def _read_header(self) -> tuple[Recording, bool]:
        """Find the sources. Return the first track, still open, and whether the wanted part is long."""
        options, audio = self.plan.options, self.audio
        tracks = [options.audio_track]
        first = self.open(Source(tracks[0]))
        if options.audio_track is None and first.track_count > 1 and isinstance(audio, Path):
            first.close()
            tracks, notices = choose_tracks(audio, first.name)
            self.plan.warnings += notices
            first = self.open(Source(tracks[0]))
        self.expected_seconds = first.expected_seconds
        if options.split_channels:
            first.close()
        self.sources = self._split(tracks, first.name) if options.split_channels else [*map(Source, tracks)]
        is_large = isinstance(audio, Path) and audio.stat().st_size > LONG_BYTES
        seconds = self.expected_seconds or (math.inf if is_large else 0)
        return first, min(seconds, options.end or math.inf) - options.start > LONG_SECONDS

    def _split(self, tracks: list[int | None], name: str) -> list[Source]:
        places: list[tuple[int | None, int]] = []
        for track in tracks:
            with self.open(Source(track)) as recording:
                places += [(track, channel) for channel in range(recording.channels)]
        if (count := len(places)) > MAX_CHANNELS:
            raise InputError(f"{name}: it has {count} channels, and at most {MAX_CHANNELS} can be split")
        speakers = self.plan.options.channel_names or ascii_uppercase[:count]
        if len(speakers) != count:
            raise InputError(f"{name}: channel_names has {len(speakers)} names for {count} channel(s)")
        return [Source(*place, speaker) for place, speaker in zip(places, speakers, strict=True)]

    def _close_files(self) -> None:
        for each in filter(None, [self._unread, *self.channels]):
            each.close()
        self._unread = None
