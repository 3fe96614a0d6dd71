"""What all subtitle formats write: cues as they look on the screen, and their text with a format's tags."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from asr.core.errors import OptionError
from asr.core.results import Transcript
from asr.formats.cues import cut_cues
from asr.formats.lines import count_directions, label
from asr.formats.markup import BOTTOM_CENTRE, HARD_SPACE, Font, Mark, escape, place_of, with_tags
from asr.formats.pieces import Cue, CuePiece
from asr.formats.style import SubtitleStyle

_RIGHT_TO_LEFT_EMBEDDING, _END_OF_EMBEDDING = "\u202b", "\u202c"
_UNMARKED = Mark(Font())


@dataclass(frozen=True)
class Frame:
    """A cue as it looks for a while: all of its time, or as long as one word is underlined."""

    start_ms: int
    end_ms: int
    cue: Cue
    is_right_to_left: bool
    underlined: range | None = None  # the start times of those pieces, which are unique within a cue

    @property
    def place(self) -> int:
        return place_of(self.cue.look) if self.cue.look else BOTTOM_CENTRE

    def is_from(self, format: str) -> bool:
        return bool(self.cue.look and self.cue.look.format == format)

    def keeps_tags(self, format: str) -> bool:
        """Whether it is written with the very tags that it was read with, and not just with their fonts."""
        return self.is_from(format) and not self.cue.is_part and self.underlined is None

    def lines(self, format: str) -> Iterator[tuple[str, str]]:
        """Yield each line with the format's tags, after the speaker that has to be named before it, if any."""
        for speaker, pieces in self._speakers_and_lines():
            if not self.keeps_tags(format):
                yield speaker, "".join(_tagged(text, font, format) for text, font in self._runs(pieces))
                continue
            line = ""
            for (before, after), group in groupby(_characters(pieces), lambda each: (each[1].before, each[1].after)):
                texts = [text for text, _ in group]
                for text in texts if before or after else ["".join(texts)]:
                    space = text[: len(text) - len(text.lstrip())]
                    line += escape(space, format) + before + escape(text.lstrip(), format) + after
            yield "" if pieces[0].marks[0].names_speaker else speaker, line

    def runs(self) -> Iterator[list[tuple[str, Font]]]:
        """Yield each line as runs of text in one font, with the speakers' labels."""
        for speaker, pieces in self._speakers_and_lines():
            opening, _, closing = self.directed("\n").partition("\n")
            runs = [(opening + label(speaker), Font()), *self._runs(pieces), (closing, Font())]
            yield [run for run in runs if run[0]]

    def directed(self, line: str) -> str:
        """Mark a line of a right-to-left cue. Players lay lines out from the left, or by their first letter."""
        return f"{_RIGHT_TO_LEFT_EMBEDDING}{line}{_END_OF_EMBEDDING}" if self.is_right_to_left else line

    def _speakers_and_lines(self) -> Iterator[tuple[str, list[CuePiece]]]:
        speaker = ""
        for pieces in self.cue.lines:
            yield pieces[0].speaker if pieces[0].speaker != speaker else "", pieces
            speaker = pieces[0].speaker

    def _runs(self, pieces: list[CuePiece]) -> list[tuple[str, Font]]:
        starts = [piece.start_ms for piece in pieces for character in piece.text if character != " "]
        fonts = [
            (text, mark.font._replace(underline=True) if start in (self.underlined or ()) else mark.font)
            for (text, mark), start in zip(_characters(pieces), starts, strict=True)
        ]
        return [("".join(text for text, _ in run), font) for font, run in groupby(fonts, lambda each: each[1])]


def frames_of(transcript: Transcript, style: SubtitleStyle) -> list[Frame]:
    """Return the frames by their start."""
    directions = count_directions(transcript.text)
    frames = [
        Frame(cue.start_ms, cue.end_ms, cue, _is_right_to_left(cue, directions)) for cue in cut_cues(transcript, style)
    ]
    if style.highlight_words:
        if frames and not any(segment.words for segment in transcript.segments):
            raise OptionError("highlight_words needs a transcript made with word timestamps.", "highlight_words")
        frames = [each for frame in frames for each in _word_by_word(frame)]
    return sorted(frames, key=lambda frame: frame.start_ms)


def _characters(pieces: list[CuePiece]) -> Iterator[tuple[str, Mark]]:
    """Yield each character of a line, with the space before it."""
    for index, piece in enumerate(pieces):
        marks, is_spaced = iter(piece.marks), piece.spaced and index > 0
        for character in piece.text:
            if character != " ":
                mark = next(marks, _UNMARKED)
                yield is_spaced * (HARD_SPACE if mark.space == HARD_SPACE else " ") + character, mark
            is_spaced = character == " "


def _tagged(text: str, font: Font, format: str) -> str:
    return " " * text.startswith(" ") + with_tags(escape(text.removeprefix(" "), format), font, format)


def _is_right_to_left(cue: Cue, in_transcript: Counter[bool]) -> bool:
    if not in_transcript[True]:
        return False
    in_cue = count_directions(" ".join(piece.text for piece in cue.pieces))
    return in_cue[True] > 0 and any(counts[True] >= counts[False] for counts in (in_cue, in_transcript))


def _word_by_word(whole: Frame) -> Iterator[Frame]:
    """Yield a frame for each word, and plain ones in the gaps so that the cue does not flicker."""
    words: list[range] = []
    for piece in whole.cue.pieces:
        start_ms = piece.start_ms if piece.starts_word or not words else words.pop().start
        words.append(range(start_ms, piece.end_ms))
    shown_ms = whole.start_ms
    for word in words:
        start_ms, end_ms = max(word.start, shown_ms), min(word.stop, whole.end_ms)
        if start_ms < end_ms:
            if shown_ms < start_ms:
                yield replace(whole, start_ms=shown_ms, end_ms=start_ms, underlined=range(0))
            yield replace(whole, start_ms=start_ms, end_ms=(shown_ms := end_ms), underlined=word)
    if shown_ms < whole.end_ms:
        yield replace(whole, start_ms=shown_ms, underlined=range(0))
