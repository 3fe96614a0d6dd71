import csv
import io

import pytest

from asr.core.errors import OptionError
from asr.core.results import Segment, Transcript
from asr.formats import render


def transcript(*texts, speaker=None):
    segments = [Segment(start=i, end=i + 0.9996, text=text, speaker=speaker) for i, text in enumerate(texts)]
    return Transcript(segments=tuple(segments), language="en", duration=len(texts))


def test_txt_has_a_segment_a_line():
    assert render(transcript(" One.", " ", " Two\n\nthree. "), "txt") == "One.\nTwo three.\n"
    assert render(transcript(" One.", speaker="agent"), "txt") == "agent: One.\n"


def test_tsv_has_a_speaker_column_only_with_speakers():
    assert render(transcript(" One."), "tsv") == "start\tend\ttext\n0\t1000\tOne.\n"
    assert render(transcript(" One.", speaker="agent"), "tsv") == "start\tend\ttext\tspeaker\n0\t1000\tOne.\tagent\n"


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("a\tb\r\nc\u2028d", "a b c d"),
        ('"Stop, he said', '"Stop, he said'),
        ('He said "stop"', 'He said "stop"'),
        (" =SUM(A1:A2)", "'=SUM(A1:A2)"),
        ("\t@home", "'@home"),
        ("-1+2", "'-1+2"),
    ],
)
def test_text_stays_text_in_tsv(text, cell):
    table = csv.reader(io.StringIO(render(transcript(text, text, speaker=text), "tsv")), delimiter="\t", strict=True)
    assert [row[2:] for row in table][1:] == [[cell, cell]] * 2


@pytest.mark.parametrize(
    ("name", "content"), [("txt", ""), ("srt", ""), ("vtt", "WEBVTT\n\n"), ("tsv", "start\tend\ttext\n")]
)
def test_nothing_to_write(name, content):
    assert render(transcript(), name) == render(transcript("", " "), name) == content


def test_an_unknown_format_is_refused():
    with pytest.raises(OptionError, match=r"'pdf'.*txt, json, srt, vtt, tsv"):
        render(transcript(), "pdf")
