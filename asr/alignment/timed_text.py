"""From the placements of words to the given text's segments, with times, and with warnings of what differs."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby, pairwise
from statistics import fmean

from asr.alignment.follower import Placement
from asr.alignment.script import Script, TextWord
from asr.core.results import Notice, Segment, Word
from asr.formats.lines import one_line
from asr.pipeline.spans import MAX_QUOTED_CHARACTERS
from asr.text.sentences import ends_sentence

UNHEARD_SECONDS_PER_CHARACTER = 0.06  # that such a word is given, if there is room
LONGEST_SEGMENT_SECONDS = 30.0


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
        """Yield the given segments. Lines of plain text are split into sentences, and any very long one at pauses."""
        words = iter(self.words)
        for given, texts in zip(self.script.transcript.segments, self.script.by_segment, strict=True):
            own = list(_with_speakers([next(words) for _ in texts], given))
            sentences = _sentences(own) if given.end == 0 else [own]
            for part in (part for sentence in sentences if sentence for part in _split_at_pauses(sentence)):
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


def _word(word: TextWord, start: float, end: float, probability: float) -> Word:
    return Word(word=word.text, start=round(start, 3), end=round(end, 3), probability=probability)


def _with_speakers(words: Sequence[Word], given: Segment) -> Iterator[Word]:
    """Yield the words with the speakers of the given words that they begin in, or else with the segment's."""
    speakers = [word.speaker for word in given.words for character in word.word if not character.isspace()]
    position = 0
    for word in words:
        yield replace(word, speaker=speakers[position] or given.speaker if position < len(speakers) else given.speaker)
        position += len("".join(word.word.split()))


def _sentences(words: list[Word]) -> list[list[Word]]:
    ends = [
        index
        for index, (word, following) in enumerate(pairwise(words), start=1)
        if ends_sentence(word.word, following.word)
    ]
    return [words[first:stop] for first, stop in pairwise([0, *ends, len(words)])]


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
