"""A whole recording: its channels, merged in time order, and what is known about it at the end."""

import asyncio
import hashlib
import math
import time
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing
from dataclasses import astuple
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from asr.audio import Recording, Samples
from asr.audio.tracks import choose_tracks
from asr.core.errors import InputError
from asr.core.results import Notice, Segment, Span, Transcript, Turn
from asr.core.threads import PriorityName, use_threads_of
from asr.diarization import labels as naming
from asr.diarization.diarizer import Diarizer
from asr.engine.requests import Priority
from asr.pipeline.admission import LONG_BYTES, LONG_SECONDS, Admission
from asr.pipeline.channel import Channel
from asr.pipeline.plan import Plan
from asr.pipeline.spans import warnings_for
from asr.pipeline.speakers import SpeakerTimeline

MAX_CHANNELS = 16  # to split


class Intake:
    def __init__(
        self,
        plan: Plan,
        source: Path | Samples,
        name: str | None,
        priority: PriorityName | None,
        admission: Admission,
        diarizer: Diarizer | None = None,
    ) -> None:
        self.plan = plan
        self.source = source
        self.name = name
        self.admission = admission
        self.diarizer = diarizer
        self.channels: list[Channel] = []
        self.expected_seconds: float | None = None
        self.queued_seconds: float | None = None  # once it has been admitted
        self._given_priority = priority
        self._checkpoint: tuple[Path, str] | None = None
        self._sources: list[tuple[int | None, int | None]] = []  # each channel's track, and its index there

    def resume_with(self, checkpoint: Path, identity: str) -> None:
        """Keep a long recording's progress in this file. `identity` stands for the options and the models."""
        self._checkpoint = checkpoint, identity

    async def segments(self) -> AsyncGenerator[Segment]:
        """Wait to be admitted, and then yield the segments of all channels in time order."""
        queued_at = time.monotonic()
        use_threads_of(self._given_priority or "short")
        tracks, is_long = await asyncio.to_thread(self._read_header)
        priority = self._given_priority or ("long" if is_long else "short")
        use_threads_of(priority)
        slot = self.admission.slot(Priority[priority.upper()], is_long)
        async with AsyncExitStack() as stack:
            stack.callback(slot.release)
            await slot.acquire()
            self.queued_seconds = time.monotonic() - queued_at
            if self._checkpoint and is_long:
                stack.callback(self.plan.checkpoint.close)
                await asyncio.to_thread(self._open_checkpoint, *self._checkpoint)
            self.channels = await asyncio.to_thread(self._open_channels, tracks, Priority[priority.upper()])
            if self.diarizer:
                for channel in self.channels:
                    stack.callback(channel.recording.close)
                await self._find_speakers(self.diarizer)
            streams = [await stack.enter_async_context(aclosing(channel.segments())) for channel in self.channels]
            heads = {stream: head for stream in streams if (head := await anext(stream, None))}
            while heads:
                stream = min(heads, key=lambda stream: heads[stream].start)
                async with slot.waiting_for_reader():
                    yield heads.pop(stream)
                if head := await anext(stream, None):
                    heads[stream] = head
        if isinstance(self.source, Samples) and self.source.given_rate is None:
            self._doubt_the_rate(self.source)
        if 0 < self.plan.options.start >= self.seconds:
            raise InputError(f"{self.channels[0].recording.name}: start is past its end at {self.seconds:.1f} s")

    @property
    def seconds(self) -> float:
        return max((channel.recording.seconds for channel in self.channels), default=0.0)

    @property
    def warnings(self) -> tuple[Notice, ...]:
        from_audio = [notice for channel in self.channels for notice in channel.recording.warnings]
        notices = [*self.plan.warnings, *from_audio, *warnings_for(self.spans)]
        return tuple(sorted(dict.fromkeys(notices), key=lambda notice: notice.start or 0))

    @property
    def spans(self) -> tuple[Span, ...]:
        return tuple(span for channel in self.channels for span in channel.record.spans)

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
            turns=tuple(
                sorted((turn for each in self.channels for turn in each.timeline.turns), key=lambda t: t.start)
            ),
            spans=self.spans,
        )

    async def _find_speakers(self, diarizer: Diarizer) -> None:
        """Give each channel its turns. No segment leaves before this, since a label is never taken back."""
        options = self.plan.options
        known = await naming.known_voices(diarizer, options.known_speakers)
        openers = [partial(self._open, *source) for source in self._sources]

        async def find_timelines() -> list[Any]:
            found = [await diarizer.diarize(opener, options.start, *options.speaker_range) for opener in openers]
            labels = naming.label_speakers(found, options.channel_names, known)
            turns = map(naming.labelled_turns, found, labels)
            return [
                ([*map(astuple, each)], own[0], len(diarization.voices))
                for each, own, diarization in zip(turns, labels, found, strict=True)
            ]

        question = "speakers", [voice.mean.tolist() for voice in known.values()]
        timelines = await self.plan.checkpoint.answer(None, question, find_timelines)
        for channel, (turns, first_speaker, voice_count) in zip(self.channels, timelines, strict=True):
            channel.timeline = SpeakerTimeline([Turn(*turn) for turn in turns], first_speaker)
            if 0 < voice_count < (fewest := options.speaker_range[0]):
                message = f"there is speech enough for only {voice_count} of {fewest} speakers"
                self.plan.warnings.append(Notice("hint_unused", message))

    def _open_checkpoint(self, path: Path, identity: str) -> None:
        if isinstance(self.source, Samples):
            content = xxhash.xxh3_128(np.ascontiguousarray(self.source.array).data, self.source.rate)
        else:
            with self.source.open("rb") as file:
                content = hashlib.file_digest(file, xxhash.xxh3_128)  # type: ignore[arg-type, assignment]
        self.plan.checkpoint.open(path, f"{content.hexdigest()} {identity}")

    def _doubt_the_rate(self, samples: Samples) -> None:
        """Speech at another rate than the assumed one comes out as nothing, or as doubtful text alone."""
        has_sure_text = any(span.state == "text" and span.reason in (None, "token_limit") for span in self.spans)
        if not has_sure_text and samples.array.any():
            message = "the array was taken to be at 16,000 Hz; if it has another rate, give sample_rate"
            self.plan.warnings.append(Notice("assumed_sample_rate", message))

    def _read_header(self) -> tuple[list[int | None], bool]:
        """Return the tracks to read, and whether the wanted part is long. No file stays open while it waits."""
        options, source = self.plan.options, self.source
        tracks = [options.audio_track]
        with self._open(tracks[0], None) as recording:
            self.expected_seconds = recording.expected_seconds
        if options.audio_track is None and recording.track_count > 1 and isinstance(source, Path):
            tracks, notices = choose_tracks(source, self.name or str(source))
            self.plan.warnings += notices
            with self._open(tracks[0], None) as recording:
                self.expected_seconds = recording.expected_seconds
        is_large = isinstance(source, Path) and source.stat().st_size > LONG_BYTES
        seconds = self.expected_seconds or (math.inf if is_large else 0)
        return tracks, min(seconds, options.end or math.inf) - options.start > LONG_SECONDS

    def _open_channels(self, tracks: list[int | None], priority: Priority) -> list[Channel]:
        """Return a `Channel` for each track, or with `split_channels` for each of their channels."""
        options = self.plan.options
        mixed = [self._open(track, None) for track in tracks]
        if not options.split_channels:
            self._sources = [(track, None) for track in tracks]
            return [Channel(self.plan, each, index, None, priority, self.admission) for index, each in enumerate(mixed)]

        for recording in mixed:
            recording.close()
        sources = [(track, index) for track, each in zip(tracks, mixed, strict=True) for index in range(each.channels)]
        self._sources = [*sources]
        name, count = mixed[0].name, len(sources)
        if count > MAX_CHANNELS:
            raise InputError(f"{name}: it has {count} channels, and at most {MAX_CHANNELS} can be split")
        speakers = options.channel_names or tuple(chr(ord("A") + index) for index in range(count))
        if len(speakers) != count:
            raise InputError(f"{name}: channel_names has {len(speakers)} names for {count} channel(s)")
        return [
            Channel(self.plan, self._open(*sources[index]), index, speaker, priority, self.admission)
            for index, speaker in enumerate(speakers)
        ]

    def _open(self, track: int | None, channel: int | None) -> Recording:
        options = self.plan.options
        return Recording(
            self.source, name=self.name, track=track, channel=channel, start=options.start, end=options.end
        )
