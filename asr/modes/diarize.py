"""Diarizing a recording: first who speaks when in each channel, and then a transcription that follows those turns."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial
from typing import Any

from asr.core.results import Notice, Segment, Turn
from asr.diarization.diarizer import Diarizer
from asr.diarization.timeline import label_speakers
from asr.modes.transcribe import transcribe
from asr.pipeline.intake import Intake
from asr.pipeline.speakers import SpeakerTimeline


async def diarize(diarizer: Diarizer, intake: Intake) -> AsyncGenerator[Segment]:
    """Yield segments with their speakers. None leaves before all turns are found: a label is never taken back."""
    plan, options = intake.plan, intake.plan.options
    known = await diarizer.known_voices(options.known_speakers, intake.priority)

    async def find_speakers() -> list[Any]:
        found = [
            await diarizer.diarize(partial(intake.open, source), options.start, *options.speaker_range, intake.priority)
            for source in intake.sources
        ]
        labels = label_speakers(found, options.channel_names, known)
        return [
            ([(start, end, own[speaker]) for start, end, speaker in each.turns], own[0], len(each.voices))
            for each, own in zip(found, labels, strict=True)
        ]

    timelines = []
    question = "speakers", [voice.mean.tolist() for voice in known.values()]
    for turns, first_speaker, voice_count in await plan.engine.checkpoint.answer(None, question, find_speakers):
        timelines.append(SpeakerTimeline([Turn(*turn) for turn in turns], first_speaker))
        intake.turns += timelines[-1].turns
        if 0 < voice_count < (fewest := options.speaker_range[0]):
            message = f"there is speech enough for only {voice_count} of {fewest} speakers"
            plan.warnings.append(Notice("hint_unused", message))
    async with aclosing(transcribe(intake, timelines)) as segments:
        async for segment in segments:
            yield segment
