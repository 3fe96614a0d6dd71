"""Replacing what is found in a transcript with marks, and dropping all else that could spell it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby, pairwise
from typing import Protocol

from asr.core.errors import InputError, OptionError, SpokenLanguageError
from asr.core.languages import english_name
from asr.core.options import Options
from asr.core.results import Notice, Segment, Transcript, Word
from asr.formats.edits import fit_words_to_text, spelling
from asr.formats.speakers import rename_speakers, speakers_of
from asr.formats.stored import language_code
from asr.redaction.mentions import Mentions
from asr.redaction.numbers import find_numbers
from asr.text.marks import MARKS, PERSONS_SENTENCE, PHRASE_MARK, REDACTION_MARK, Find

LANGUAGE = "en"  # of the classifier, and of the rules for numbers
MAX_CHARACTERS = 3_000_000  # over two days of speech
MOST_UNCASED_WORDS = 20  # a longer text in one case is of a model that writes no capitals
_QUOTATION = re.compile(r"(?:[:,]|, such as)? ['\"].*", re.DOTALL)
# Any other label counts as a name. The classifier cannot tell: it takes "Customer" for one, and misses "tom".
_ROLE = re.compile(
    r"[A-Z]?|(?i:speaker|channel|left|right|agent|customer|client|caller|operator|host|guest|moderator|narrator"
    r"|interviewer|interviewee|doctor|patient|teacher|student)"
)
_NUMBERING = re.compile(r"[ _]?\d{1,2}\Z|[ _][A-Z]\Z")


class FindsEntities(Protocol):
    def find_entities(self, text: str) -> list[Find]: ...


def redact(transcript: Transcript, options: Options, transcriber: FindsEntities | None = None) -> Transcript:
    """Return the transcript without what `options.redact` and `options.redact_phrases` name.

    Names, places and organisations take a transcriber, of any model, whose engine runs the classifier.
    """
    if not options.redacts:
        raise OptionError("give redact or redact_phrases, to say what is to be removed", "redact")
    redaction = Redaction(transcript, options)
    if not options.redacts_entities:
        return redaction.apply([])
    if transcriber is None:
        raise OptionError("redacting names, places or organisations needs a transcriber", "redact")
    return redaction.apply(transcriber.find_entities(redaction.text))


def check_language(language: str | None, options: Options) -> None:
    """Refuse a text in which little would be found. The user's own phrases are found in any language."""
    if options.redact and language != LANGUAGE:
        cause = "this text's language is not known: if it is English, give language, or subtitle_language to render it"
        if language:
            cause = f"this text is in {english_name(language)}; redact_phrases works in any language"
        raise SpokenLanguageError(f"redact knows only English, and {cause}", "redact")


def without_quotation(notice: Notice) -> Notice:
    return replace(notice, message=_QUOTATION.sub("", notice.message))


class Redaction:
    """One transcript as one `text`: its segments, and then a sentence with each speaker's label that is no role."""

    def __init__(self, transcript: Transcript, options: Options) -> None:
        self._transcript, self._options = transcript, options
        if len(said := transcript.text) > MAX_CHARACTERS:
            raise InputError(f"a text to redact may have at most {MAX_CHARACTERS:,} characters, not {len(said):,}")
        self._segments = [fit_words_to_text(segment) for segment in transcript.segments if segment.text.strip()]
        for segment in self._segments:
            spoken = segment.language or transcript.language or language_code(options.language)
            check_language(transcript.translated_into or spoken, options)
        if options.redact and any(notice.code == "untranslated" for notice in transcript.warnings):
            raise SpokenLanguageError("redact knows only English, and a passage was left untranslated", "redact")
        if options.redacts_entities and len(said.split()) > MOST_UNCASED_WORDS and (said.islower() or said.isupper()):
            raise SpokenLanguageError("names are found by their capitals, and this text is all in one case", "redact")
        self._speakers = [each for each in speakers_of(transcript) if not _ROLE.fullmatch(_NUMBERING.sub("", each))]
        lines = [_spelled(segment) for segment in self._segments]
        lines = [line if after[:1].isspace() else f"{line} " for line, after in pairwise([*lines, ""])]
        lines += [f"{PERSONS_SENTENCE.format(speaker)} " for speaker in self._speakers]
        self._lines = [range(*pair) for pair in pairwise([0, *accumulate(map(len, lines))])]
        self.text = "".join(lines)

    def apply(self, entities: Iterable[Find]) -> Transcript:
        """Return the redacted transcript. `entities` are those of `text`, of any kind."""
        marks, count = self._marks(entities), len(self._segments)
        lines = [marks[line.start : line.stop] for line in self._lines]
        transcript = replace(
            self._transcript,
            segments=tuple(map(_redacted, self._segments, lines)),
            warnings=tuple(map(without_quotation, self._transcript.warnings)),
            spans=tuple(replace(span, rejected_text="") for span in self._transcript.spans),
            subtitle_header="",
        )
        opening, closing = PERSONS_SENTENCE.split("{}")
        label = slice(len(opening), -len(closing) - 1)
        named = {speaker for speaker, own in zip(self._speakers, lines[count:], strict=True) if any(own[label])}
        return _with_numbered_speakers(transcript, {*self._speakers} if "names" in self._options.redact else named)

    def _marks(self, entities: Iterable[Find]) -> list[str]:
        """Return each character's mark, which is empty if it stays. Later finds win."""
        text, options, marks = self.text, self._options, [""] * len(self.text)
        wanted = [MARKS[kind] for kind in reversed(MARKS) if kind in options.redact]
        mentions = Mentions(text)
        finds = sorted((find for find in entities if find.mark in wanted), key=lambda find: wanted.index(find.mark))
        finds += [Find(*span, PHRASE_MARK) for phrase in options.redact_phrases for span in mentions.of(phrase)]
        for start, stop, mark in finds:
            marks[start:stop] = [mark] * (stop - start)
        for places in self._readings() if "numbers" in options.redact else ():
            for start, stop, mark in find_numbers("".join(text[place] for place in places)):
                for place in places[start:stop]:
                    marks[place] = mark
        for earlier in REDACTION_MARK.finditer(text):
            marks[earlier.start() : earlier.end()] = [earlier[0]] * len(earlier[0])
        return marks

    def _readings(self) -> Iterator[Sequence[int]]:
        """Yield the text's places in order, and those of each speaker: a number goes on after another's "uh-huh"."""
        by_speaker = defaultdict(list)
        for segment, line in zip(self._segments, self._lines, strict=False):
            by_speaker[segment.speaker].append(line)
        for lines in [self._lines, *(by_speaker.values() if len(by_speaker) > 1 else ())]:
            yield [place for line in lines for place in line]


def _spelled(segment: Segment) -> str:
    return spelling(segment.words) or segment.text


def _redacted(segment: Segment, marks: Sequence[str]) -> Segment:
    """Return the segment with one word for each mark, which lasts as long as the words that it replaces.

    Tokens may still spell an earlier text, and a cue's markup has its text and its comments, so those always go.
    """
    segment = replace(segment, tokens=(), look=None)
    characters = list(text := _spelled(segment))
    place, continued = 0, set[int]()
    for mark, run in groupby(marks[: len(text)]):
        found = text[place : place + len(list(run))]
        start, stop = place + len(found) - len(found.lstrip()), place + len(found.rstrip())
        if mark and start < stop:
            characters[start:stop] = [mark, *[""] * (stop - start - 1)]
            continued.update(range(start + 1, stop))
        place += len(found)
    if "".join(characters) == text:
        return segment
    words: list[Word] = []
    borders = pairwise([0, *accumulate(len(word.word) for word in segment.words)])
    for word, (start, stop) in zip(segment.words, borders, strict=True):
        own = replace(word, word="".join(characters[start:stop]))
        if start in continued:
            own = replace(words[-1], word=words[-1].word + own.word, end=max(word.end, words.pop().end))
        words.append(replace(own, unsure=False) if own.word != word.word else own)
    return replace(segment, text="".join(characters), words=tuple(words), token_logprobs=())


def _with_numbered_speakers(transcript: Transcript, named: set[str]) -> Transcript:
    """Call these speakers Speaker 1 and so on, by numbers that no other has."""
    speakers = speakers_of(transcript)
    free = (name for number in range(2 * len(speakers)) if (name := f"Speaker {number + 1}") not in speakers)
    names = {speaker: next(free) for speaker in speakers if speaker in named}
    cuts = tuple(cut._replace(speaker=names.get(cut.speaker, cut.speaker)) for cut in transcript.cuts)
    return replace(rename_speakers(transcript, names), cuts=cuts)
