"""Word files are read by mammoth, which shares no code with what writes them."""

import datetime
import json
from dataclasses import replace
from io import BytesIO
from zipfile import ZipFile

import lxml.html
import mammoth
import pytest

from asr import OptionError, Transcript, parse_transcript, rename_speakers, render, render_bytes
from tests.formats.test_markdown import said

DAY = datetime.date(2026, 3, 31)
CALL = Transcript(
    segments=(
        said(0, "Shall we begin?", "Ada", seconds=30),
        said(30, "I have - two points.", "Ada", seconds=30),
        said(50, "好的。", "Bo", seconds=30),
        said(3609, "Good.", "Ada", seconds=30),
    ),
    language="en",
    duration=3725.4,
)
HOSTILE = [
    "<script>alert(1)</script><img src=x onerror=alert(1)>",
    '</w:t></w:r><w:fldSimple w:instr="INCLUDETEXT x"/>]]><!--',
    '{{ 7 * 7 }} {% raw %} &amp; &#x41; "\' onclick="x',
    "</title>" * 40,
]
each_format = pytest.mark.parametrize("format", ["html", "docx"])


def opened(content, format):
    html = mammoth.convert_to_html(BytesIO(content)).value if format == "docx" else content.decode()
    return lxml.html.document_fromstring(html).body


def shown(transcript, format, name="Monday's call"):
    return opened(render_bytes(transcript, format, name=name, date=DAY), format)


def texts(body):
    return [each.text_content() for each in body.xpath("h1 | h2 | p | .//td | .//th")]


@each_format
def test_a_document_has_its_heading_participants_and_paragraphs(format):
    assert texts(shown(CALL, format)) == [
        *("Monday's call", "Date: 2026-03-31 · Length: 01:02:05"),
        *("Participant", "Talk time", "Share", "Words"),
        *("Ada", "00:01:30", "75%", "8"),
        *("Bo", "00:00:30", "25%", "2"),
        "Transcript",
        "[00:00:00] Ada: Shall we begin? I have - two points.",
        "[00:00:50] Bo: 好的。",
        "[01:00:09] Ada: Good.",
    ]


@each_format
def test_with_no_speakers_there_is_no_table(format):
    assert texts(shown(replace(CALL, segments=(said(1, "Hi."),)), format))[2:] == ["Transcript", "[00:00:01] Hi."]
    assert texts(shown(replace(CALL, segments=()), format))[2:] == ["Transcript"]


@each_format
@pytest.mark.parametrize("text", HOSTILE)
def test_hostile_titles_names_and_speech_stay_text(format, text):
    def document(text):
        segment = replace(said(0, text, text), language=text)
        return shown(replace(CALL, segments=(segment,)), format, text)

    def structure(body):
        return [(each.tag, dict(each.attrib)) for each in body.iter()]

    body = document(text)
    assert structure(body) == structure(document("plain"))
    assert (texts(body)[0], texts(body)[6], texts(body)[-1]) == (text, text, f"[00:00:00] {text}: {text}")


@each_format
def test_codes_that_xml_forbids_become_spaces(format):
    text = "a\x00b\x0bc\ud800d\uffffe"
    assert texts(shown(replace(CALL, segments=(said(0, text, text),)), format, text))[-1].count("a b c d e") == 2


def test_a_paragraph_has_its_direction_and_language():
    talk = replace(CALL, segments=(said(0, "Hello."), replace(said(9, "שלום לכולם."), language="he")))
    assert [(p.get("lang"), p.get("dir")) for p in shown(talk, "html").xpath("p[@dir]")] == [
        ("en", "ltr"),
        ("he", "rtl"),
    ]
    english, hebrew = ZipFile(BytesIO(render_bytes(talk, "docx"))).read("word/document.xml").split(b"Hello.")
    assert b"<w:bidi/>" not in english and b"<w:bidi/>" in hebrew and b'<w:lang w:val="he"' in hebrew


def test_a_word_file_does_not_depend_on_when_it_is_made(monkeypatch):
    first = render_bytes(CALL, "docx", date=DAY)
    monkeypatch.setattr("time.time", lambda: 2e9)
    assert render_bytes(CALL, "docx", date=DAY) == first


def test_a_word_file_is_not_text():
    with pytest.raises(OptionError, match="render_bytes"):
        render(CALL, "docx")


def test_json_says_how_much_each_speaker_talks_and_follows_corrections():
    saved = render_bytes(CALL, "json")
    assert json.loads(saved)["speakers"] == [
        {"speaker": "Ada", "seconds": 90, "words": 8, "turns": 2},
        {"speaker": "Bo", "seconds": 30, "words": 2, "turns": 1},
    ]
    joined = rename_speakers(parse_transcript(saved), {"Bo": "Ada"})  # who overlap for 10 s
    assert json.loads(render(joined, "json"))["speakers"] == [
        {"speaker": "Ada", "seconds": 110, "words": 10, "turns": 1}
    ]
