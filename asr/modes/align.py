"""Aligning a text with a whole recording, under the same admission, windows and languages as a transcription."""

import asyncio
from bisect import bisect_right
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from asr.alignment.coverage import Speech
from asr.alignment.follower import Follower
from asr.alignment.plan import AlignmentPlan
from asr.alignment.script import Script
from asr.alignment.timed_text import TimedText, in_text_order
from asr.audio import Recording, Samples
from asr.core.errors import InputError
from asr.core.languages import english_name
from asr.core.results import Notice, Segment, Span
from asr.engine.requests import EncodeRequest, Priority
from asr.pipeline.admission import Admission
from asr.pipeline.channel import Channel, _WindowJob
from asr.pipeline.intake import Intake


class AlignmentRun(Intake):
    plan: AlignmentPlan

    @property
    def spans(self) -> tuple[Span, ...]:
        """There are none, since they tell what became of decoded text."""
        return ()

    def _doubt_the_rate(self, samples: Samples) -> None:
        """Do nothing: at another rate, the text would not have matched."""

    def _open_channels(self, tracks: list[int | None], priority: Priority) -> list[Channel]:
        if len(tracks) > 1:
            message = f"the text is aligned with audio track {tracks[0]} alone; audio_track chooses another"
            self.plan.warnings.append(Notice("hint_unused", message))
        follower = Follower(self.plan, Script(self.plan.text))
        return [_AlignedChannel(self.plan, follower, self._open(tracks[0], None), priority, self.admission)]


class _AlignedChannel(Channel):
    """Its segments come at the end, since only then is it known which of a word's places is the right one."""

    plan: AlignmentPlan

    def __init__(
        self, plan: AlignmentPlan, follower: Follower, recording: Recording, priority: Priority, admission: Admission
    ) -> None:
        super().__init__(plan, recording, 0, None, priority, admission)
        self._follower = follower
        self._speech = Speech()
        self._languages: list[tuple[float, str | None]] = []  # from each window's start

    async def segments(self) -> AsyncGenerator[Segment]:
        async with aclosing(self._finished_windows()) as jobs:
            async for job in jobs:
                window = job.decoder.window
                self._speech.add(window)
                self._languages.append((window.start, job.language))
                self.record.skip_until(window.end)
        self.record.skip_until(self.recording.seconds)
        if 0 < self.plan.options.start >= self.recording.seconds:  # the run reports that
            return
        for segment in await asyncio.to_thread(self._assemble):
            yield segment

    async def _decode(self, job: _WindowJob, previous: _WindowJob | None) -> _WindowJob:
        # A window's place in the text follows from the one before. Its encoder need not wait for that.
        await self.plan.ask(EncodeRequest(job.decoder.clip, len))
        if previous:
            await previous.is_decoded.wait()
        await self._follower.follow(job.decoder, job.language)
        job.is_decoded.set()
        job.decoder.close()
        return job

    def _assemble(self) -> list[Segment]:
        script, placements = self._follower.script, in_text_order(self._follower.placements)
        if reason := self._speech.mismatch(script, placements):
            raise InputError(f"{self.recording.name}: {reason}{self._language_advice()}")
        timed = TimedText(script, placements, self.plan.options.start, self.recording.seconds)
        self.plan.warnings += [*timed.warnings, *self._speech.without_text(placements)]
        return [replace(segment, language=self._language_at(segment.start)) for segment in timed.segments()]

    def _language_advice(self) -> str:
        detected = self._language_at(0) if self.plan.candidates and self._languages else None
        return f"; if the language is not {english_name(detected)}, give it" if detected else ""

    def _language_at(self, seconds: float) -> str | None:
        index = bisect_right(self._languages, seconds, key=lambda each: each[0])
        return self.plan.stated_language or self._languages[max(0, index - 1)][1]
