"""Running one model over a manifest, with its time and memory measured."""

import time
from dataclasses import dataclass

import asr
from asr.utils import PeakMemory
from serving.cli.shared import open_transcriber
from serving.manifest import Row


@dataclass(frozen=True)
class Trial:
    """One model on the whole manifest."""

    model: str
    outcomes: list[asr.Transcript | str]  # by row; text is an error
    seconds: float
    peak_bytes: int


def run_trial(model: str | None, settings: asr.Settings | None, rows: list[Row], options: list[asr.Options]) -> Trial:
    """Transcribe the rows in a process of its own, so that one model's memory does not count against the next."""
    return asr.run_in_child(_run, model, settings, rows, options)


def _run(model: str | None, settings: asr.Settings | None, rows: list[Row], options: list[asr.Options]) -> Trial:
    with open_transcriber(model, settings) as transcriber, PeakMemory(every_seconds=0.02) as peak:
        name, started = transcriber.speech_model().name, time.perf_counter()
        outcomes = list(map(_outcome, transcriber.transcribe_many((row.audio for row in rows), options)))
        seconds = time.perf_counter() - started
    return Trial(name, outcomes, seconds, peak.bytes)


def _outcome(transcription: "asr.Transcription") -> asr.Transcript | str:
    try:
        return transcription.result()
    except asr.SaysoError as error:
        return str(error)
