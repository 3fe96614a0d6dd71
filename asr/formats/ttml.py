"""Timed Text Markup Language, with DFXP, IMSC and EBU-TT-D, by ttconv."""

import html
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from asr.core.errors import InputError
from asr.core.results import Transcript
from asr.formats.frames import frames_of
from asr.formats.markup import BOTTOM_CENTRE, Font, with_tags
from asr.formats.stored import language_code
from asr.formats.style import SubtitleStyle, text_language
from asr.formats.subtitle_reader import GivenCue, from_cues

_ROOT = re.compile(r"\s*<(?:[?!](?s:.){0,10000}?<)?(?:\w+:)?tt[\s>]")
_DRAFT_NAMESPACE = re.compile(r"http://www\.w3\.org/2006/(?:04|10)/ttaf1")
_TIME = re.compile(r"\d{1,15}(?:\.\d{1,15})?(?:h|m|s|ms|f|t)|\d{2,5}:\d\d:\d\d(?:\.\d{1,15}|:\d{2,3})?")
_NOT_IN_XML = re.compile("[\ufffe\uffff]")
_MARGIN_PERCENT = 10
_NAMESPACE = "http://www.w3.org/ns/ttml"
# HTML's tags stray into TTML. ttconv would drop them with their text, so they are read as spans of these styles.
_HTML_TAGS = {"i": {"fontStyle": "italic"}, "b": {"fontWeight": "bold"}, "u": {"textDecoration": "underline"}}
_IN_PARAGRAPHS = ("p", "span", "br", "set", "animate", "metadata", "region", "image", "audio")


def is_ttml(text: str) -> bool:
    return bool(_ROOT.match(text))


def from_ttml(text: str) -> Transcript:
    """Each paragraph is a cue. Of its styles and its region, it keeps what the other formats have too."""
    from xml.etree import ElementTree

    from ttconv.imsc.reader import to_model

    if "<!ENTITY" in text:
        raise InputError("TTML must not declare entities")
    try:
        root = ElementTree.fromstring(_DRAFT_NAMESPACE.sub(_NAMESPACE, text.strip()))
        for time in (element.get(name) for element in root.iter() for name in ("begin", "end", "dur")):
            if time is not None and not _TIME.fullmatch(time):  # ttconv would pass over it
                raise ValueError(f"{time[:40]!r} is not a time")
        for element in root.iterfind(f".//{{{_NAMESPACE}}}p//{{{_NAMESPACE}}}*"):
            if (tag := element.tag.rpartition("}")[2]) not in _IN_PARAGRAPHS:
                element.tag, styles = f"{{{_NAMESPACE}}}span", _HTML_TAGS.get(tag, {})
                element.attrib.update({f"{{{_NAMESPACE}#styling}}{name}": value for name, value in styles.items()})
        root.attrib.setdefault("{http://www.w3.org/XML/1998/namespace}lang", "")  # or ttconv warns
        if (document := to_model(ElementTree.ElementTree(root))) is None:
            raise ValueError("its root is not TTML's tt element")
        cues = list(_read_cues(document.get_body(), Fraction(0), None)) if document.get_body() else []
    except (ElementTree.ParseError, ValueError, TypeError, ZeroDivisionError, RecursionError) as error:
        raise InputError(f"not valid TTML: {error!s:.200}") from error
    return from_cues(cues, "ttml", language=language_code(document.get_lang()))


def _read_cues(element: Any, parent_start: Fraction, parent_end: Fraction | None) -> Iterator[GivenCue]:
    from ttconv import model

    start = parent_start + (element.get_begin() or 0)
    end = parent_end if element.get_end() is None else parent_start + element.get_end()
    if not isinstance(element, model.P):
        yield from (cue for child in element for cue in _read_cues(child, start, end))
        return
    markup = "".join(_markup(element))
    timed = [span for span in element if span.get_end() is not None]
    if timed and element.get_begin() is None:  # its words have the times
        end = start + max(span.get_end() for span in timed)
        start += min(span.get_begin() or 0 for span in timed)
    if markup.strip():
        if end is None or end < start:
            raise ValueError(f"the cue at {float(start):g} s has no end after its start")
        place = "" if (number := _place(element)) == BOTTOM_CENTRE else rf"{{\an{number}}}"
        yield GivenCue(round(float(start), 3), round(float(end), 3), markup.split("\n"), implied=place)


def _markup(element: Any) -> Iterator[str]:
    from ttconv import model

    if isinstance(element, model.Br):
        yield "\n"
    elif isinstance(element, model.Text):
        keeps_lines = element.parent().get_space() is model.WhiteSpaceHandling.PRESERVE
        text = html.escape(element.get_text(), quote=False).replace("{", "&#123;").replace("\u00a0", "&nbsp;")
        yield with_tags(text if keeps_lines else text.replace("\n", " "), _font(element.parent()), "srt")
    elif not isinstance(element, model.Rt | model.Rtc | model.Rp):  # a ruby's reading is no part of the text
        yield from (part for child in element for part in _markup(child))


def _style(element: Any, name: str) -> Any:
    """Return a style of the element, as it inherits it from those above it and from their region."""
    from ttconv.style_properties import StyleProperties

    sources = [element]
    while sources[-1].parent() is not None:
        sources.append(sources[-1].parent())
    sources += [each.get_region() for each in sources if each.get_region() is not None]
    styles = (each.get_style(getattr(StyleProperties, name)) for each in sources)
    return next((style for style in styles if style is not None), None)


def _keyword(element: Any, name: str) -> str | None:
    return getattr(_style(element, name), "value", None)


def _font(span: Any) -> Font:
    colour = "#" + bytes(getattr(_style(span, "Color"), "components", (255, 255, 255))[:3]).hex()
    return Font(
        italic=_keyword(span, "FontStyle") in ("italic", "oblique"),
        bold=_keyword(span, "FontWeight") == "bold",
        underline=bool(getattr(_style(span, "TextDecoration"), "underline", False)),
        colour=None if colour == "#ffffff" else colour,
    )


def _place(paragraph: Any) -> int:
    """Return the nearest of the nine places. A cue whose file says nothing of it is at the bottom, in the centre."""
    origin, extent, alignment = (_style(paragraph, name) for name in ("Origin", "Extent", "DisplayAlign"))
    column = {"start": 1, "end": 3}.get(_keyword(paragraph, "TextAlign") or "", 2)
    if not (origin or alignment):
        return column
    document = paragraph.get_doc()
    whole = {"px": document.get_px_resolution().height, "c": document.get_cell_resolution().rows}
    top = origin.y.value / whole.get(origin.y.units.value, 100) if origin else 0
    height = extent.height.value / whole.get(extent.height.units.value, 100) if extent else 1 - top
    down = top + height * {"center": 0.5, "after": 1}.get(_keyword(paragraph, "DisplayAlign") or "", 0)
    return column + (6 if down < 1 / 3 else 3 if down < 2 / 3 else 0)


def to_ttml(transcript: Transcript, style: SubtitleStyle) -> str:
    from xml.etree import ElementTree

    from langcodes import standardize_tag
    from ttconv import model
    from ttconv.imsc.writer import from_model

    document = model.ContentDocument()
    language = text_language(transcript, style)
    document.set_lang(standardize_tag(language) if language and re.fullmatch("[a-z]{2,3}", language) else "")
    body, division = model.Body(document), model.Div(document)
    document.set_body(body)
    body.push_child(division)
    for frame in frames_of(transcript, style):
        division.push_child(paragraph := model.P(document))
        paragraph.set_begin(Fraction(frame.start_ms, 1000))
        paragraph.set_end(Fraction(frame.end_ms, 1000))
        paragraph.set_region(_region(document, frame.place))
        for index, runs in enumerate(frame.runs()):
            paragraph.push_children([model.Br(document)] * bool(index) + [_span(document, *run) for run in runs])
    root = from_model(document).getroot()
    for element in root.iter():  # a line for each cue. Any space inside one would be text
        if element.tag.rpartition("}")[2] not in ("span", "br"):
            element.tail = "\n"
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}'


def _span(document: Any, text: str, font: Font) -> Any:
    from ttconv import model
    from ttconv import style_properties as styles

    span, names = model.Span(document), styles.StyleProperties
    span.push_child(model.Text(document, _NOT_IN_XML.sub("\ufffd", text)))
    if font.italic:
        span.set_style(names.FontStyle, styles.FontStyleType.italic)
    if font.bold:
        span.set_style(names.FontWeight, styles.FontWeightType.bold)
    if font.underline:
        span.set_style(names.TextDecoration, styles.TextDecorationType(underline=True))
    if font.colour:
        span.set_style(names.Color, styles.ColorType((*bytes.fromhex(font.colour[1:]), 255)))
    return span


def _region(document: Any, place: int) -> Any:
    """Return the region for one of the nine places, which is made at its first use."""
    from ttconv import model
    from ttconv import style_properties as styles

    row, column = divmod(place - 1, 3)
    name = ("bottom", "middle", "top")[row] + ("Left", "", "Right")[column]
    if not document.has_region(name):
        margin, size = (
            styles.LengthType(each, styles.LengthType.Units.pct)
            for each in (_MARGIN_PERCENT, 100 - 2 * _MARGIN_PERCENT)
        )
        region, names = model.Region(name, document), styles.StyleProperties
        region.set_style(names.Origin, styles.CoordinateType(margin, margin))
        region.set_style(names.Extent, styles.ExtentType(size, size))
        region.set_style(names.DisplayAlign, styles.DisplayAlignType(("after", "center", "before")[row]))
        region.set_style(names.TextAlign, styles.TextAlignType(("start", "center", "end")[column]))
        document.put_region(region)
    return document.get_region(name)
