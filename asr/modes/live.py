"""Transcribing a turn of live audio: drafts while it grows, and a file's checked decode at pauses and at its end."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import replace

from asr.audio import SAMPLE_RATE, Samples
from asr.audio.window import MAYBE_SPEECH, Window
from asr.live.drafts import Decode, decode_draft
from asr.live.turn_text import TurnText
from asr.live.turns import Turn
from asr.live.words import split_into_words
from asr.modes.transcribe import transcribe
from asr.pipeline.admission import Admission
from asr.pipeline.intake import Intake
from asr.pipeline.plan import Plan


async def transcribe_turn(admission: Admission, turn: Turn, text: TurnText, on_progress: Callable[[], None]) -> None:
    """Fill in a turn's text. `on_progress` hears that its window may have shrunk, or proved to be speech."""
    while turn.is_open or len(turn.window.samples):
        turn.changed.clear()
        if cut := text.next_cut():
            await _finish(admission, turn, text, turn.window.part(0, cut))
        elif text.is_draft_due():
            await _unless(turn.closed, asyncio.create_task(_draft(admission, turn, text)))
        else:
            await turn.changed.wait()
        on_progress()


async def _draft(admission: Admission, turn: Turn, text: TurnText) -> None:
    window, asked, plan = turn.window, turn.plan, text.next_plan()
    if text.drafts_keep_failing:
        decode = await decode_as_a_file(plan, window, admission)
    else:
        decode = await decode_draft(plan, window, text.final_until, text.opening(window))
    text.take_draft(decode, plan, asked)


async def _finish(admission: Admission, turn: Turn, text: TurnText, window: Window) -> None:
    """Make the first part of the turn's audio final, with every check and retry."""
    is_whole_turn = not turn.is_open and window.start == turn.start
    if is_whole_turn or (window.voice >= MAYBE_SPEECH).any() or not turn.plan.options.vad:
        text.take_final(await decode_as_a_file(text.next_plan(), window, admission), is_whole_turn)
    text.let_go(window)


async def decode_as_a_file(plan: Plan, window: Window, admission: Admission) -> Decode:
    intake = Intake(plan, Samples(window.samples[None], SAMPLE_RATE, 1.0), "the live audio", "live", admission)
    async with aclosing(intake.segments(transcribe)) as segments:
        words = [word async for segment in segments for word in split_into_words(segment, window.start)]
    warnings = [
        each
        if each.start is None
        else replace(each, start=each.start + window.start, end=(each.end or 0) + window.start)
        for each in intake.warnings
    ]
    return Decode(window, words, warnings)


async def _unless(event: asyncio.Event, work: asyncio.Task[None]) -> None:
    """Wait for the work, but give it up if the event comes first."""
    waiting = asyncio.create_task(event.wait())
    try:
        await asyncio.wait([work, waiting], return_when=asyncio.FIRST_COMPLETED)
    finally:
        waiting.cancel()
        work.cancel()
        await asyncio.gather(work, return_exceptions=True)
    if not work.cancelled():
        work.result()
