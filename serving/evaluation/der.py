"""The diarization error rate (DER) against reference turns in RTTM. Needs the `eval` extra."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from asr import InputError, Turn

METHOD = "DER counts missed, false and confused speech, with overlap scored and no collar."
LINE = "SPEAKER FILE 1 START SECONDS <NA> <NA> NAME <NA> <NA>"
OTHER_RECORDS = {"SPKR-INFO", "LEXEME", "NON-LEX", "NON-SPEECH", "SEGMENT", "NOSCORE", "NO_RT_METADATA"}


@dataclass(frozen=True)
class SpeakerErrors:
    error_seconds: float
    speech_seconds: float  # of the reference, in which two people at once count twice


def count_speaker_errors(reference: Sequence[Turn], heard: Sequence[Turn]) -> SpeakerErrors:
    """Count the errors under the pairing of speakers that makes fewest."""
    edges = np.unique([time for turn in (*reference, *heard) for time in (turn.start, turn.end)])
    seconds = np.diff(edges)  # [intervals]
    expected, found = _activity(reference, edges), _activity(heard, edges)  # [speakers, intervals]
    shared = (expected * seconds) @ found.T
    right_seconds = shared[linear_sum_assignment(shared, maximize=True)].sum()
    either_seconds = np.maximum(expected.sum(0), found.sum(0)) @ seconds
    return SpeakerErrors(float(either_seconds - right_seconds), float(expected.sum(0) @ seconds))


def error_rate(counts: Iterable[SpeakerErrors]) -> float:
    """Return the DER over all files, in percent."""
    counts = list(counts)
    return 100 * sum(each.error_seconds for each in counts) / max(sum(each.speech_seconds for each in counts), 1)


def _activity(turns: Sequence[Turn], edges: np.ndarray) -> np.ndarray:
    rows = {speaker: row for row, speaker in enumerate({turn.speaker for turn in turns})}
    activity = np.zeros((len(rows), max(0, len(edges) - 1)))
    for turn in turns:
        activity[rows[turn.speaker], slice(*np.searchsorted(edges, [turn.start, turn.end]))] = 1
    return activity


def read_rttm(path: Path, recording: str) -> list[Turn]:
    """Read the turns of an RTTM file. If it describes several recordings, those of the one with this name."""
    try:
        data = path.read_bytes()
        lines = data.decode(json.detect_encoding(data), "replace").splitlines()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    turns: dict[str, list[Turn]] = {}
    for number, fields in enumerate(map(str.split, lines), 1):
        if fields and not (fields[0].upper() in OTHER_RECORDS or fields[0].startswith((";", "#"))):
            if not (turn := _turn(fields)):
                raise InputError(f"{path}, line {number}: expected {LINE}, with no space inside a field")
            turns.setdefault(fields[1], []).append(turn)
    if len(turns) > 1 and recording not in turns:
        raise InputError(f"{path} describes {len(turns)} recordings, and none is named {recording}")
    return turns.get(recording) or next(iter(turns.values()), [])


def _turn(fields: list[str]) -> Turn | None:
    try:
        start, seconds, speaker = float(fields[3]), float(fields[4]), fields[7]
    except (IndexError, ValueError):
        return None
    has_its_fields = fields[0].upper() == "SPEAKER" and len(fields) <= len(LINE.split()) and speaker != "<NA>"
    has_times = 0 <= start < math.inf and 0 <= seconds < math.inf
    return Turn(start, start + seconds, speaker) if has_its_fields and has_times else None
