"""Texts to align, as people save them."""

import pytest

import asr
from asr.formats.script import MAX_SCRIPT_CHARACTERS

SCRIPT = "[Music]\nAnn: Où est le café ? It’s <b>here</b> & there.\n\nBo: No.\nAnn: Très bien, à bientôt.\n"
LINES = [
    (None, "[Music]"),
    ("Ann", "Où est le café ? It’s <b>here</b> & there."),
    ("Bo", "No."),
    ("Ann", "Très bien, à bientôt."),
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_plain_text_is_a_segment_a_line(tmp_path, encoding, line_end):
    (tmp_path / "script.txt").write_bytes(SCRIPT.replace("\n", line_end).encode(encoding))
    segments = asr.read_script(tmp_path / "script.txt").segments
    assert [(segment.speaker, segment.text.strip()) for segment in segments] == LINES


@pytest.mark.parametrize("format", ["json", "srt", "vtt", "txt"])
def test_every_format_is_told_by_its_content(format):
    transcript = asr.Transcript(
        segments=(asr.Segment(start=1, end=2, text=" Hello there."),), language=None, duration=2
    )
    assert asr.parse_script(asr.render(transcript, format)).text == "Hello there."


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no words"),
        (b" ... \n", "no words"),
        (b"[Please close the window.]\n[Music]", "all of its words are in square brackets"),
        (b"PK\x03\x04word/document.xml", "save it as plain text"),
        (b'{"segments": [', "not a JSON transcript"),
        (b"word " * (MAX_SCRIPT_CHARACTERS // 5 + 1), "the limit is 3,000,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_aligned_is_refused_by_name(content, cause):
    with pytest.raises(asr.InputError, match=f"^talk.txt: .*{cause}"):
        asr.parse_script(content, "talk.txt")


@pytest.mark.parametrize(
    ("script", "lines"),
    [
        ("Please: close the window", [(None, "Please: close the window")]),
        ("Ann: Close the window", [("Ann", "Close the window")]),
        ("ANN: Hello.\nCome in.\nBOB: No.", [("ANN", "Hello."), ("ANN", "Come in."), ("BOB", "No.")]),
        ("ANN:\nHello.\nBOB:\nBye.", [("ANN", "Hello."), ("BOB", "Bye.")]),
        ("Ann:\nHello.\nBob:\nBye.\nAnn:\nWait.", [("Ann", "Hello."), ("Bob", "Bye."), ("Ann", "Wait.")]),
        ("Ingredients:\nTwo eggs.", [(None, "Ingredients:"), (None, "Two eggs.")]),
    ],
)
def test_who_speaks_each_line(script, lines):
    assert [(segment.speaker, segment.text.strip()) for segment in asr.parse_script(script).segments] == lines
