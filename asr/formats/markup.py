"""A cue's markup: its tags, line breaks and labels, and how they stay with its text through corrections.

In markup, text has HTML's entities and plain line ends, whatever its format. Tags are as that format writes them.
"""

import html
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest
from typing import NamedTuple

from asr.core.results import CueLook
from asr.formats.labels import split_label
from asr.formats.lines import one_line, without_blanks
from asr.text.differences import unchanged_pairs
from asr.text.words import split_text

BOTTOM_CENTRE = 2  # places on the screen are numbered as on a keypad
HARD_SPACE = "\u00a0"
WORD_JOINER = "\u2060"
COLOURS = {
    "white": "#ffffff", "lime": "#00ff00", "cyan": "#00ffff", "red": "#ff0000", "yellow": "#ffff00",
    "magenta": "#ff00ff", "blue": "#0000ff", "black": "#000000",
}  # WebVTT's classes  # fmt: skip

VOICE = re.compile(r"<v(?:\.[^ <>]*)? ([^<>]*)>")
WORD_TIME = re.compile(r"<\d[\d:]*\.\d+>")
_ANGLED = r"<rt>[^<]*(?:</rt>)?|</?(?:[ibusc]|v|font|lang|ruby|span)(?:[. ][^<>]*)?>"
_TAG = re.compile(rf"({_ANGLED}|\{{\\[^{{}}]*\}}|\{{/?[ibu]\}})", re.IGNORECASE)
# A drawing's commands look like text, so they count as part of the tag that begins it.
ASS_BLOCK = r"\{(?=[^{}]*\\p[1-9])[^{}]*\}.*?(?=\{[^{}]*\\p0|$)|\{[^{}]*\}"
_ASS_TAG = re.compile(rf"(<v [^<>]*>|{ASS_BLOCK})")  # with the speaker, as `ass` hands it over
_ENTITY = re.compile(r"&#?\w{1,32};")
_INVISIBLE = re.compile("[\u2060\u202a-\u202c\ufeff]")  # with those that Sayso writes
# The first character of what SRT players take for a tag, a style code, an entity or a timing line's arrow.
_SRT_MARKUP = re.compile(r"<(?! ?\d)|\{|\\|&(?=#?\w+;)|(?<=-)-(?=>)")

_SWITCH = re.compile(r"^[<{](?P<closes>/?)(?P<name>[ibu])\b|\\(?P<code>[ibu])(?P<value>\d+)", re.IGNORECASE)
_SWITCH_NAMES = {"i": "italic", "b": "bold", "u": "underline"}
_COLOUR = re.compile(r"^<(?:font .*color ?= ?[\"']?|c\.)(#[0-9a-f]{6}|\w+)|^</(?:font|c)>", re.IGNORECASE)
_ASS_COLOUR = re.compile(r"\\1?c(?:&H([0-9A-Fa-f]{1,8})|(?![a-z]))")
_PLACE = re.compile(r"\\an([1-9])")


class Font(NamedTuple):
    """What all the formats can say of a character."""

    italic: bool = False
    bold: bool = False
    underline: bool = False
    colour: str | None = None  # as #rrggbb


@dataclass(slots=True)
class Mark:
    """What goes with one character of a cue that was read. `before` and `after` are in that cue's format."""

    font: Font
    space: str = ""  # before it: none, a space, a hard one or a line end
    before: str = ""
    after: str = ""
    names_speaker: bool = False  # `before` has their label or their voice tag


def plain(markup: str, format: str) -> str:
    return one_line(_unescape("".join(_split(markup, format)[::2])))


def escape(text: str, format: str) -> str:
    """Keep text from passing for markup. Where there is no escape, an invisible character spoils the markup."""
    if format == "vtt":
        return html.escape(text, quote=False)
    if format == "ass":
        return text.replace("\\", f"\\{WORD_JOINER}").replace("{", r"\{").replace(HARD_SPACE, r"\h")
    return _SRT_MARKUP.sub(rf"\g<0>{WORD_JOINER}", text) if format == "srt" else text


def with_tags(text: str, font: Font, format: str) -> str:
    """Wrap escaped text in the tags of SRT, WebVTT or ASS."""
    names = [name for name, field in _SWITCH_NAMES.items() if getattr(font, field)]
    tags = [(rf"{{\{name}1}}", rf"{{\{name}0}}") if format == "ass" else (f"<{name}>", f"</{name}>") for name in names]
    if font.colour and format == "ass":
        tags.append((rf"{{\c&H{_reversed_channels(font.colour[1:]).upper()}&}}", r"{\c}"))
    elif font.colour and format == "vtt":
        tags += [(f"<c.{name}>", "</c>") for name, colour in COLOURS.items() if colour == font.colour]
    elif font.colour:
        tags.append((f'<font color="{font.colour}">', "</font>"))
    for opening, closing in tags:
        text = opening + text + closing
    return text


def place_of(look: CueLook) -> int:
    found = _PLACE.search("".join(_split(look.markup, look.format)[1::2]) + look.implied)
    return int(found[1]) if found else BOTTOM_CENTRE


def marks_for(look: CueLook, text: str, speakers: Collection[str]) -> list[Mark]:
    """Return a mark for each character of `text` but its spaces. It is the cue's text, with any corrections."""
    old_text, old_marks = _read(look, speakers)
    old, new = ([word.strip() for word in split_text(one_line(each))] for each in (old_text, text))
    remaining = iter(old_marks)
    old_words = [[next(remaining) for _ in word] for word in old]
    marks: list[Mark] = []
    left_over: list[Mark] = []  # of deleted words
    for old_index, new_index in _pairs(old, new):
        if new_index is None:
            left_over += old_words[old_index or 0]
        elif old_index is not None:
            marks += _respelled(left_over, old_words[old_index], len(new[new_index]))
            left_over = []
        elif marks:  # an added word joins the one before it, within its tags
            closing, marks[-1].after = marks[-1].after, ""
            marks += [Mark(marks[-1].font) for _ in new[new_index]]
            marks[-1].after = closing
        else:  # or else the one after it
            marks += _respelled([], [replace(old_marks[0], after="") if old else Mark(Font())], len(new[new_index]))
            if old:
                old_words[0][0] = Mark(old_marks[0].font, after=old_marks[0].after)
    if marks:
        marks[-1].after += _tags(left_over)
    return marks


def _pairs(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int | None, int | None]]:
    """Yield each old word with the new one that stands in its place. Either may be missing."""
    kept = [(-1, -1), *unchanged_pairs(tuple(old), tuple(new)), (len(old), len(new))]
    for (old_before, new_before), (old_stop, new_stop) in pairwise(kept):
        yield from zip_longest(range(old_before + 1, old_stop), range(new_before + 1, new_stop))
        if old_stop < len(old):
            yield old_stop, new_stop


def _respelled(deleted_before: Sequence[Mark], word: Sequence[Mark], length: int) -> list[Mark]:
    """Return a word's marks for its new length, with what the words that were deleted before it leave behind."""
    first, *rest = word
    if length != len(word):
        first, rest = replace(first, after=""), [Mark(first.font) for _ in range(length - 1)]
        (rest or [first])[-1].after = word[0].after + _tags(word[1:])
    space = "\n" if any(mark.space == "\n" for mark in deleted_before) else first.space
    names_speaker = any(mark.names_speaker for mark in (*deleted_before, first))
    return [Mark(first.font, space, _tags(deleted_before) + first.before, first.after, names_speaker), *rest]


def _tags(marks: Sequence[Mark]) -> str:
    return "".join(mark.before + mark.after for mark in marks)


def _read(look: CueLook, speakers: Collection[str]) -> tuple[str, list[Mark]]:
    """Return the markup's text without the labels of these speakers, and its marks."""
    base = font = _changed(Font(), look.implied, Font())
    text, marks, waiting = [], [], Mark(base)
    for line in look.markup.split("\n"):
        shown, parts = plain(line, look.format), _split(one_line(line), look.format)
        label_length = len(without_blanks(shown)) - len(without_blanks(split_label(shown, {*speakers})[1]))
        waiting.space = "\n"
        for part, tag in zip_longest(parts[::2], parts[1::2], fillvalue=""):
            for character in _unescape(part):
                is_blank = not one_line(character)
                if label_length or (is_blank and waiting.names_speaker and waiting.before.endswith((":", "："))):
                    waiting.before += escape(" " if is_blank else character, look.format)
                    waiting.names_speaker, label_length = True, label_length - (not is_blank)
                elif is_blank:
                    waiting.space = waiting.space or (HARD_SPACE if character == HARD_SPACE else " ")
                else:
                    text.append(" " * bool(waiting.space) + character)
                    marks.append(replace(waiting, font=font))
                    waiting = Mark(base)
            font = _changed(font, tag, base)
            if voice := VOICE.fullmatch(tag):
                if look.format == "ass" or plain(voice[1], "vtt") not in speakers:
                    continue  # it has a field of its own, or the speaker has been renamed
                waiting.names_speaker = True
            if marks and not (waiting.space or waiting.before or voice):
                marks[-1].after += tag
            else:
                waiting.before += tag
    if marks:
        marks[-1].after += waiting.before
    return "".join(text), marks


def _changed(font: Font, tag: str, base: Font) -> Font:
    """Return the font after a tag of any format. `base` is the one that the cue begins with."""
    font = base if "\\r" in tag else font
    for switch in _SWITCH.finditer(tag):
        is_on = not switch["closes"] if switch["name"] else bool(switch["value"].strip("0"))
        font = font._replace(**{_SWITCH_NAMES[(switch["name"] or switch["code"]).lower()]: is_on})  # type: ignore[arg-type]
    if found := _COLOUR.match(tag):
        name = (found[1] or "").lower()
        return font._replace(colour=name if name.startswith("#") else COLOURS.get(name, base.colour))
    if found := _ASS_COLOUR.search(tag):
        return font._replace(
            colour=f"#{_reversed_channels(found[1].zfill(6)[-6:])}".lower() if found[1] else base.colour
        )
    return font


def _reversed_channels(colour: str) -> str:
    """ASS writes blue first."""
    return colour[4:6] + colour[2:4] + colour[:2]


def _split(markup: str, format: str) -> list[str]:
    """Return text and tags in turn, beginning and ending with text."""
    return (_ASS_TAG if format == "ass" else _TAG).split(WORD_TIME.sub("", markup))


def _unescape(text: str) -> str:
    return _INVISIBLE.sub("", _ENTITY.sub(lambda entity: html.unescape(entity[0]), text))
