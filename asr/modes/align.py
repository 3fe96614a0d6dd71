"""Aligning a text with a recording: the windows and languages of a transcription, in which the text is followed."""

import asyncio
from bisect import bisect_right
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace

from asr.alignment.follower import Follower
from asr.alignment.plan import GivenText
from asr.alignment.script import Script
from asr.alignment.timed_text import Speech, TimedText, in_text_order
from asr.audio import Recording
from asr.core.errors import InputError, MemoryBudgetError, ModelError
from asr.core.languages import english_name
from asr.core.results import Notice, Segment
from asr.loading.on_demand import OnDemandModels
from asr.loading.selections import ALIGNER
from asr.pipeline.channel import WindowJob
from asr.pipeline.intake import Intake
from asr.pipeline.routing import stand_in_notice


async def align(text: GivenText, intake: Intake) -> AsyncGenerator[Segment]:
    """Yield the text's segments at the end: only then is it known which of a word's places is the right one."""
    plan, [source, *others] = intake.plan, intake.sources
    if others:
        message = f"the text is aligned with audio track {source.track} alone; audio_track chooses another"
        plan.warnings.append(Notice("hint_unused", message))
    intake.subtitle_header = text.transcript.subtitle_header
    [channel] = await intake.open_channels([source])
    follower, speech = await asyncio.to_thread(lambda: Follower(plan, Script(text.transcript))), Speech()

    async def follow(job: WindowJob, previous: WindowJob | None) -> None:
        # A window's place in the text follows from the one before. Its encoder need not wait for that.
        await plan.engine.encode(job.decoder.clip)
        if previous:
            await previous.is_decoded.wait()
        await follower.follow(job.decoder, job.language)
        job.is_decoded.set()

    languages: list[tuple[float, str | None]] = []  # from each window's start
    async with aclosing(channel.windows(follow)) as jobs:
        async for job in jobs:
            speech.add(job.decoder.window)
            languages.append((job.decoder.window.start, job.language))
    if 0 < plan.options.start >= intake.seconds:  # the intake reports that
        return
    detected = languages[0][1] if plan.candidates and languages else None
    for segment in await asyncio.to_thread(_timed_segments, follower, speech, channel.recording, detected):
        window = max(0, bisect_right(languages, segment.start, key=lambda each: each[0]) - 1)
        yield replace(segment, language=text.language or languages[window][1])


async def align_with_a_larger_whisper(
    models: OnDemandModels, text: GivenText, intake: Intake
) -> AsyncGenerator[Segment]:
    """Align for `auto` or `best`, whose lead only stands in."""
    plan = intake.plan
    async with AsyncExitStack() as stack:
        try:
            model = await stack.enter_async_context(models.using(ALIGNER))
            plan.name, plan.model, plan.detector = ALIGNER, model, model
        except (ModelError, MemoryBudgetError) as error:
            plan.warnings.append(stand_in_notice(["another Whisper"], error))
        segments = [segment async for segment in align(text, intake)]
    for segment in segments:  # only now, so that a reader who pauses keeps no model in memory
        yield segment


def _timed_segments(follower: Follower, speech: Speech, recording: Recording, detected: str | None) -> list[Segment]:
    """Return the whole text with its times, unless it is not what the recording says."""
    plan, script, placements = follower.plan, follower.script, in_text_order(follower.placements)
    if reason := speech.mismatch(script, placements):
        advice = f"; if the language is not {english_name(detected)}, give it" if detected else ""
        raise InputError(f"{recording.name}: {reason}{advice}")
    timed = TimedText(script, placements, plan.options.start, recording.seconds)
    plan.warnings += [*timed.warnings, *speech.without_text(placements)]
    return list(timed.segments())
