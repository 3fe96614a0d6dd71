"""A whole recording: its channels, merged in time order, and what is known about it at the end."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Mapping
from contextlib import AsyncExitStack, aclosing
from pathlib import Path

import numpy as np

from asr.audio import Recording
from asr.core.errors import InputError
from asr.core.results import Notice, Segment, Transcript
from asr.engine.requests import Priority
from asr.pipeline.channel import Channel
from asr.pipeline.task import Task

MAX_CHANNELS = 16  # to split


class Run:
    def __init__(
        self,
        task: Task,
        source: Path | np.ndarray,
        name: str | None,
        priority: Priority | None,
        seats: Mapping[Priority, asyncio.Semaphore],
    ) -> None:
        self.task = task
        self.source = source
        self.name = name
        self.priority = priority
        self.seats = seats
        self.channels: list[Channel] = []

    async def segments(self) -> AsyncGenerator[Segment]:
        self.channels = await asyncio.to_thread(self._open_channels)
        async with AsyncExitStack() as stack:
            streams = [await stack.enter_async_context(aclosing(channel.segments())) for channel in self.channels]
            heads = {stream: head for stream in streams if (head := await anext(stream, None))}
            while heads:
                stream = min(heads, key=lambda stream: heads[stream].start)
                yield heads.pop(stream)
                if head := await anext(stream, None):
                    heads[stream] = head
        if 0 < self.task.options.start >= self.seconds:
            raise InputError(f"{self.channels[0].recording.name}: start is past its end at {self.seconds:.1f} s")

    @property
    def seconds(self) -> float:
        return max((channel.recording.seconds for channel in self.channels), default=0.0)

    @property
    def warnings(self) -> tuple[Notice, ...]:
        from_audio = [notice for channel in self.channels for notice in channel.recording.warnings]
        return tuple(sorted(dict.fromkeys(self.task.warnings + from_audio), key=lambda notice: notice.start or 0))

    def transcript(self, segments: list[Segment]) -> Transcript:
        seconds_by_language: defaultdict[str | None, float] = defaultdict(float)
        for segment in segments:
            seconds_by_language[segment.language] += segment.end - segment.start
        language = max(seconds_by_language, key=seconds_by_language.__getitem__, default=self.task.language)
        return Transcript(
            segments=tuple(segments),
            language=language,
            duration=self.seconds,
            warnings=self.warnings,
            model=self.task.name,
        )

    def _open_channels(self) -> list[Channel]:
        options = self.task.options

        def open_recording(channel: int | None) -> Recording:
            track, start, end = options.audio_track, options.start, options.end
            return Recording(self.source, name=self.name, track=track, channel=channel, start=start, end=end)

        mixed = open_recording(None)
        if not options.split_channels:
            return [Channel(self.task, mixed, None, self.priority, self.seats)]
        mixed.close()
        if mixed.channels > MAX_CHANNELS:
            raise InputError(f"{mixed.name}: it has {mixed.channels} channels, and at most {MAX_CHANNELS} can be split")
        speakers = options.channel_names or tuple(chr(ord("A") + index) for index in range(mixed.channels))
        if len(speakers) != mixed.channels:
            raise InputError(f"{mixed.name}: channel_names has {len(speakers)} names for {mixed.channels} channel(s)")
        return [
            Channel(self.task, open_recording(index), speaker, self.priority, self.seats)
            for index, speaker in enumerate(speakers)
        ]
