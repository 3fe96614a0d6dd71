"""Who spoke: how much, RTTM, and new names for speakers."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from asr.core.errors import OptionError
from asr.core.results import Segment, Transcript, Turn
from asr.formats.lines import milliseconds, one_line
from asr.text.words import has_letters, split_text


@dataclass
class Talk:
    """How much one speaker says. A turn lasts until someone else's segment begins."""

    seconds: float = 0.0
    words: int = 0
    turns: int = 0


def talk_by_speaker(transcript: Transcript) -> dict[str, Talk]:
    """Return how much each speaker says, in the order in which they first speak.

    It is counted from the segments, which follow corrections, as the turns of diarization do not.
    """
    talks: dict[str, Talk] = defaultdict(Talk)
    counted_until: dict[str, float] = {}  # the segments of two speakers who were given one name may overlap
    last_speaker = None
    for segment in sorted(transcript.segments, key=lambda segment: segment.start):
        if (speaker := segment.speaker) and one_line(segment.text):
            talk, start = talks[speaker], max(segment.start, counted_until.get(speaker, -math.inf))
            counted_until[speaker] = max(start, segment.end)
            talk.seconds = round(talk.seconds + counted_until[speaker] - start, 3)
            talk.words += sum(map(has_letters, split_text(segment.text)))
            talk.turns += speaker != last_speaker
            last_speaker = speaker
    return dict(talks)


def speakers_of(transcript: Transcript) -> list[str]:
    """Return the speakers, in the order in which they first speak."""
    names = [segment.speaker for segment in transcript.segments]
    names += [word.speaker for segment in transcript.segments for word in segment.words]
    names += [turn.speaker for turn in transcript.turns]
    return list(dict.fromkeys(filter(None, names)))


def rename_speakers(transcript: Transcript, names: Mapping[str, str]) -> Transcript:
    """Return the transcript with new names, by the old ones. Two speakers who get one name become one."""
    speakers = speakers_of(transcript)
    for old, new in names.items():
        if old not in speakers:
            known = f"its speakers are {', '.join(speakers)}" if speakers else "it has none"
            raise OptionError(f"the transcript has no speaker {old!r}: {known}", "rename")
        if not one_line(new):
            raise OptionError(f"the new name of speaker {old!r} is empty", "rename")

    def renamed(speaker: str | None) -> str | None:
        return speaker and names.get(speaker, speaker)

    def renamed_segment(segment: Segment) -> Segment:
        words = tuple(replace(word, speaker=renamed(word.speaker)) for word in segment.words)
        return replace(segment, speaker=renamed(segment.speaker), words=words)

    turns = tuple(replace(turn, speaker=names.get(turn.speaker, turn.speaker)) for turn in transcript.turns)
    return replace(transcript, segments=tuple(map(renamed_segment, transcript.segments)), turns=turns)


def to_rttm(transcript: Transcript, recording_name: str) -> str:
    """Return a line for each turn, or for each segment with a speaker if the transcript has no turns."""
    turns = transcript.turns or [
        Turn(each.start, each.end, each.speaker) for each in transcript.segments if each.speaker
    ]
    if transcript.text and not turns:
        message = "rttm needs speakers: transcribe with diarize or split_channels, or give a text that names them"
        raise OptionError(message, "output_format")
    lines = []
    for turn in sorted(turns, key=lambda turn: turn.start):
        start_ms, end_ms = milliseconds(turn.start), milliseconds(turn.end)
        if end_ms > start_ms:
            times = f"{start_ms / 1000:.3f} {(end_ms - start_ms) / 1000:.3f}"
            lines.append(f"SPEAKER {_field(recording_name)} 1 {times} <NA> <NA> {_field(turn.speaker)} <NA> <NA>\n")
    return "".join(lines)


def _field(text: str) -> str:
    return one_line(text).replace(" ", "_") or "<NA>"  # spaces separate RTTM's fields
