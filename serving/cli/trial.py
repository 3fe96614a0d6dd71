"""Running one model over a manifest, with its time and memory measured."""

import asyncio
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import asr
from serving.cli.shared import FILES_AT_ONCE, open_transcriber
from serving.manifest import Row


@dataclass(frozen=True)
class Trial:
    """One model on the whole manifest."""

    model: str
    outcomes: list[asr.Transcript | str]  # by row; text is an error
    seconds: float
    peak_bytes: int


def run_trial(model: str | None, settings: asr.Settings | None, rows: list[Row], options: list[asr.Options]) -> Trial:
    """In a process of its own, so that one model's memory does not count against the next."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_run, model, settings, rows, options).result()


def _run(model: str | None, settings: asr.Settings | None, rows: list[Row], options: list[asr.Options]) -> Trial:
    from asr.engine.profile import PeakMemory

    async def run_all(transcriber: asr.Transcriber) -> list[asr.Transcript | str]:
        seats = asyncio.Semaphore(FILES_AT_ONCE)

        async def run_one(row: Row, options: asr.Options) -> asr.Transcript | str:
            async with seats:
                try:
                    return await transcriber.stream(row.audio, options)
                except asr.SaysoError as error:
                    return str(error)

        return await asyncio.gather(*map(run_one, rows, options))

    with open_transcriber(model, settings) as transcriber, PeakMemory(every_seconds=0.02) as peak:
        name, started = transcriber.speech_model().name, time.perf_counter()
        outcomes = asyncio.run(run_all(transcriber))
        seconds = time.perf_counter() - started
    return Trial(name, outcomes, seconds, peak.bytes)
