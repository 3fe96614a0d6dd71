"""From the placements of words to the given text's segments, with times, and to where text and speech differ."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby
from statistics import fmean

import numpy as np

from asr.alignment.follower import Placement
from asr.alignment.script import Script, TextWord
from asr.audio.window import CLEAR_VOICE, FRAME_SECONDS, Window, runs
from asr.core.results import Notice, Segment, Word
from asr.formats.edits import even_edges
from asr.formats.lines import one_line, sentences
from asr.pipeline.spans import MAX_QUOTED_CHARACTERS
from asr.text.sentences import ends_sentence
from asr.timing.borders import FADE_SECONDS

UNHEARD_SECONDS_PER_CHARACTER = 0.06  # that such a word is given, if there is room
LONGEST_SEGMENT_SECONDS = 30.0
WORD_SECONDS, LETTER_SECONDS = 0.2, 0.05  # a word usually takes the one, and the other for each letter

LEAST_MATCHING_SHARE = 0.25  # of the text or of the speech, since either may be a small part of the other
EXTRA_SPEECH_SECONDS = 0.8  # between two words, from which it is reported


def in_text_order(placements: Sequence[Placement]) -> list[Placement]:
    """Return the most placements that follow the text's order. Of a passage that is said twice, the later one."""
    ends: list[int] = []  # for each length, the placement that ends the best chain of that length
    before: list[int | None] = []
    for index, placement in enumerate(placements):
        length = bisect_left(ends, placement.word, key=lambda end: placements[end].word)
        before.append(ends[length - 1] if length else None)
        ends[length : length + 1] = [index]
    chain, last = [], ends[-1] if ends else None
    while last is not None:
        chain.append(placements[last])
        last = before[last]
    return chain[::-1]


class TimedText:
    """Every word of a script with its times. Those that have no placement lie between their neighbours."""

    def __init__(self, script: Script, placements: Sequence[Placement], start: float, end: float) -> None:
        self.script = script
        texts = [word for words in script.by_segment for word in words]
        spoken = [index for index, word in enumerate(texts) if word.letters]
        placed = {spoken[placement.word]: placement for placement in placements}
        self._line_starts = set(accumulate(map(len, script.by_segment), initial=0))
        self.words: list[Word] = []
        self.warnings: list[Notice] = []
        for is_placed, group in groupby(range(len(texts)), placed.__contains__):
            indices = list(group)
            if is_placed:
                self.words += [_word(texts[index], *placed[index][1:4]) for index in indices]
            else:
                room_end = placed[indices[-1] + 1].start if indices[-1] + 1 < len(texts) else end
                self._add_unheard(texts[indices[0] : indices[-1] + 1], start, room_end)

    def segments(self) -> Iterator[Segment]:
        """Yield the given segments. Plain lines are split into sentences, and long ones at pauses, but never a cue."""
        words, givens = iter(self.words), self.script.transcript.segments
        timed = [
            list(_with_speakers([next(words) for _ in texts], given))
            for given, texts in zip(givens, self.script.by_segment, strict=True)
        ]
        starts = list(map(_heard_start, timed, self.script.by_segment))
        moved = _moved_like_heard_cues(givens, starts)
        for given, own, start in zip(givens, timed, starts, strict=True):
            if given.is_cue:
                yield _retimed_cue(given, own, start, moved)
                continue
            wholes = sentences(own) if given.end == 0 else [own]
            for part in (part for sentence in wholes if sentence for part in _split_at_pauses(sentence)):
                yield Segment(
                    start=part[0].start,
                    end=part[-1].end,
                    text="".join(word.word for word in part),
                    speaker=given.speaker,
                    words=tuple(part),
                    confidence=fmean(word.probability for word in part),
                )

    def _add_unheard(self, texts: Sequence[TextWord], recording_start: float, room_end: float) -> None:
        """Give words their usual length, or what room there is. The start of a sentence stays with its rest."""
        first, room_start = len(self.words), self.words[-1].end if self.words else round(recording_start, 3)
        room_seconds = max(0.0, room_end - room_start)
        edges = list(accumulate((len(word.text) for word in texts), initial=0))
        pace = min(UNHEARD_SECONDS_PER_CHARACTER, room_seconds / edges[-1])
        breaks = [i for i in range(len(texts) + 1) if self._starts_sentence(first + i, texts[i - 1].text if i else "")]
        for index, word in enumerate(texts):
            shift = room_seconds - pace * edges[-1] if breaks and index >= breaks[-1] else 0
            start, end = (room_start + shift + pace * edge for edge in edges[index : index + 2])
            self.words.append(_word(word, start, end, probability=0.0 if word.letters else 1.0))
        if any(word.letters for word in texts):
            text = one_line("".join(word.text for word in texts))
            quoted = text if len(text) <= MAX_QUOTED_CHARACTERS else f"{text[:MAX_QUOTED_CHARACTERS]}…"
            message = f"this text was not heard, so its times are guesses: {quoted!r}"
            self.warnings.append(Notice("unheard_text", message, self.words[first].start, self.words[-1].end))

    def _starts_sentence(self, index: int, text_before: str) -> bool:
        return index in self._line_starts or ends_sentence(text_before or self.words[-1].word)


def _heard_start(words: Sequence[Word], texts: Sequence[TextWord]) -> float | None:
    """Return when a cue starts, if any of it was heard. A long first word has taken in an "uh" that the text lacks."""
    if not any(word.probability > 0 and text.letters for word, text in zip(words, texts, strict=True)):
        return None
    first, usual_seconds = words[0], WORD_SECONDS + LETTER_SECONDS * len(texts[0].letters)
    return round(first.end - usual_seconds, 3) if first.end - first.start > 2 * usual_seconds else first.start


def _moved_like_heard_cues(cues: Sequence[Segment], starts: Sequence[float | None]) -> Callable[[float], float]:
    """Return what becomes of an old time, by how far the cues around it have moved."""
    heard = sorted((cue.start, start) for cue, start in zip(cues, starts, strict=True) if start is not None)
    old, new = np.array(heard or [(0, 0)]).T
    shifts = new - old
    return lambda seconds: max(0.0, round(seconds + float(np.interp(seconds, old, shifts)), 3))


def _retimed_cue(cue: Segment, words: list[Word], start: float | None, moved: Callable[[float], float]) -> Segment:
    """Return the cue at the times of its words. One that nobody says, such as a sign, moves with those around it."""
    if start is None:
        start = moved(cue.start)
        end = round(start + cue.end - cue.start, 3)
        edges = even_edges(start, end, max(1, len(words)))
        words = [replace(word, start=edges[index], end=edges[index + 1]) for index, word in enumerate(words)]
    else:
        words, end = [replace(words[0], start=start), *words[1:]], words[-1].end
    confidence = fmean([word.probability for word in words] or [1])
    return replace(cue, start=start, end=end, words=tuple(words), confidence=confidence)


def _word(word: TextWord, start: float, end: float, probability: float) -> Word:
    return Word(word=word.text, start=round(start, 3), end=round(end, 3), probability=probability)


def _with_speakers(words: Sequence[Word], given: Segment) -> Iterator[Word]:
    """Yield the words with the speakers of the given words that they begin in, or else with the segment's."""
    speakers = [word.speaker for word in given.words for character in word.word if not character.isspace()]
    position = 0
    for word in words:
        yield replace(word, speaker=speakers[position] or given.speaker if position < len(speakers) else given.speaker)
        position += len("".join(word.word.split()))


def _split_at_pauses(words: list[Word]) -> Iterator[list[Word]]:
    """Yield parts that are not too long, each ending at the longest pause that it can reach."""
    first = 0
    while first < len(words) - 1 and words[-1].end - words[first].start > LONGEST_SEGMENT_SECONDS:
        reach = bisect_left(words, words[first].start + LONGEST_SEGMENT_SECONDS, first + 1, key=lambda word: word.end)
        stops = range(first + 1, min(reach, len(words) - 1) + 1)
        stop = max(reversed(stops), key=lambda stop: words[stop].start - words[stop - 1].end)
        yield words[first:stop]
        first = stop
    yield words[first:]


class Speech:
    """When a recording has a clear voice."""

    def __init__(self) -> None:
        self._edges = [0.0]  # then each stretch's start and end
        self._totals = [0.0]  # the seconds of speech before each edge

    def add(self, window: Window) -> None:
        for first, stop in runs(window.voice >= CLEAR_VOICE):
            self._edges += [window.start + first * FRAME_SECONDS, window.start + stop * FRAME_SECONDS]
            self._totals += [self._totals[-1], self._totals[-1] + (stop - first) * FRAME_SECONDS]

    def mismatch(self, script: Script, placements: Sequence[Placement]) -> str | None:
        """Return why the text cannot be that of the recording, if it cannot."""
        sure = [placement for placement in placements if placement.is_sure]
        text_share = sum(len(script.words[each.word].letters) for each in sure) / max(1, len(script.letters))
        times = np.array([(each.start, each.end) for each in sure]).reshape(-1, 2)
        covered_seconds = np.diff(np.interp(times, self._edges, self._totals)).sum()
        if max(text_share, covered_seconds / max(self._totals[-1], 1)) >= LEAST_MATCHING_SHARE:
            return None
        if not self._totals[-1]:
            return "the text does not match the audio, which seems to have no speech"
        return f"the text does not match the audio: {len(sure):,} of its {len(script.words):,} words were recognised"

    def without_text(self, placements: Sequence[Placement]) -> Iterator[Notice]:
        edges = np.array(self._edges)
        word_edges = [seconds for each in placements for seconds in (each.start, each.end + FADE_SECONDS)]
        gaps = np.array([0, *word_edges, edges[-1]]).reshape(-1, 2)
        spoken_seconds = np.diff(np.interp(gaps, edges, self._totals))[:, 0]
        for start, end in gaps[spoken_seconds >= EXTRA_SPEECH_SECONDS].tolist():
            # An odd number of edges before a time means that it lies in a pause.
            after, before = int(np.searchsorted(edges, start, "right")), int(np.searchsorted(edges, end))
            start, end = edges[after] if after % 2 else start, edges[before - 1] if before % 2 else end
            message = "there is speech here that the text does not have"
            yield Notice("unwritten_speech", message, round(float(start), 3), round(float(end), 3))
