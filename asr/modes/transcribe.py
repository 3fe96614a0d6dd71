"""Transcribing a recording: each channel's windows are decoded, checked, joined, and merged in time order."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import AsyncExitStack, aclosing
from functools import partial

from asr.audio import Samples
from asr.core.results import Notice, Segment
from asr.engine.requests import Priority
from asr.pipeline import seams
from asr.pipeline.channel import Channel, WindowJob
from asr.pipeline.intake import Intake
from asr.pipeline.plan import Plan
from asr.pipeline.segments import Draft, to_segment, with_refined_times
from asr.pipeline.speakers import SpeakerTimeline
from asr.pipeline.writing import write
from asr.pipeline.written_form import in_written_form


async def transcribe(intake: Intake, timelines: Sequence[SpeakerTimeline] = ()) -> AsyncGenerator[Segment]:
    """Yield the segments of all channels in time order. `timelines` say who speaks when in each."""
    channels = await intake.open_channels(intake.sources)
    timelines = timelines or [SpeakerTimeline([], source.speaker) for source in intake.sources]
    async with AsyncExitStack() as stack:
        streams = [await stack.enter_async_context(aclosing(each)) for each in map(_segments, channels, timelines)]
        heads = {stream: head for stream in streams if (head := await anext(stream, None))}
        while heads:
            stream = min(heads, key=lambda stream: heads[stream].start)
            yield heads.pop(stream)
            if head := await anext(stream, None):
                heads[stream] = head
    _doubt_an_assumed_rate(intake)


async def _segments(channel: Channel, timeline: SpeakerTimeline) -> AsyncGenerator[Segment]:
    """Yield one channel's segments. A window's open end waits for its seam with the next."""
    open_end: list[Draft] = []
    last_end = 0.0
    async with aclosing(channel.windows(partial(_decode, channel.plan))) as jobs:
        async for job in jobs:
            window = job.decoder.window
            closed_end = seams.join_end(open_end, job.seam)
            final, open_end = seams.split_off_open_end(seams.join_start(job.drafts, job.seam, window), window)
            drafts = in_written_form(channel.plan, closed_end + final)
            attributed = [each for draft in drafts for each in timeline.split(draft)]
            drafts = await _with_final_times(channel, [draft for draft, _ in attributed])
            for draft, (_, speaker) in zip(drafts, attributed, strict=True):
                segment = to_segment(draft, speaker, last_end)
                last_end = segment.end
                yield segment
            for part in job.parts:
                channel.record.add(part)
    channel.record.skip_until(channel.recording.seconds)


async def _with_final_times(channel: Channel, drafts: list[Draft]) -> list[Draft]:
    """Refine the words' times, if they are asked for. Live text is still to be cut by them, so it keeps the model's."""
    plan = channel.plan
    if plan.options.word_timestamps and plan.may_rewrite and channel.priority is not Priority.LIVE:
        return await asyncio.to_thread(list, with_refined_times(drafts))
    return drafts


async def _decode(plan: Plan, job: WindowJob, previous: WindowJob | None) -> None:
    """Decode a window with every retry, time its words, and find where it joins the one before."""
    job.parts, job.drafts = await write(job, previous)
    job.is_decoded.set()
    if previous and job.decoder.window.lead_in_frames:
        await previous.is_decoded.wait()
        _, open_end = seams.split_off_open_end(previous.drafts, previous.decoder.window)
        job.seam = await seams.find_seam(plan, open_end, job.drafts, job.decoder.window)


def _doubt_an_assumed_rate(intake: Intake) -> None:
    """Speech at another rate than the assumed one comes out as nothing, or as doubtful text alone."""
    has_sure_text = any(span.state == "text" and span.reason in (None, "token_limit") for span in intake.spans)
    audio = intake.audio
    if isinstance(audio, Samples) and audio.given_rate is None and not has_sure_text and audio.array.any():
        message = "the array was taken to be at 16,000 Hz; if it has another rate, give sample_rate"
        intake.plan.warnings.append(Notice("assumed_sample_rate", message))
