"""`transcribe search --every`, and the recording and the time of a hit."""

import json

import pytest

from asr import Segment, Transcript, Word, render
from serving.cli import main
from serving.search.mentions import find_mentions, time_of_keyword


def timed(start, text, speaker=None):
    """A segment of one word a second."""
    words = [
        Word(word=f" {word}", start=start + index, end=start + index + 1, probability=1)
        for index, word in enumerate(text.split())
    ]
    return Segment(start=start, end=start + len(words), text=f" {text}", words=tuple(words), speaker=speaker)


@pytest.mark.parametrize(
    ("phrase", "segments", "times"),
    [
        ("new york", [timed(0, "In NEW-YORK, and New"), timed(4, "York's Yorkshire, new Yorkshire")], [1, 3]),
        ("new york", [timed(0, "new", "A"), timed(1, "york", "B"), timed(2, "york", "A")], [0]),
        ("new york", [timed(0, "new"), timed(60, "york")], []),
        ("STRASSE cafe\u0301", [timed(5, "die Straße Café")], [6]),
        ("天气", [Segment(start=0, end=6, text="今天天气很好")], [2]),
        ("कल", [timed(0, "कला कल")], [1]),
    ],
)
def test_a_phrase_is_found_as_whole_words(phrase, segments, times):
    assert [mention.at for mention in find_mentions(phrase, segments)] == times


def test_a_passage_is_timed_by_the_rarest_word_of_the_query():
    segments = [timed(0, "the meeting and the minutes"), timed(10, "so the ferry leaves")]
    assert time_of_keyword("where is the ferry", segments, 0, 14) == 12
    assert time_of_keyword("boat", segments, 10, 14) == 10


def test_every_mention_names_its_recording(tmp_path, capsys):
    content = render(Transcript(segments=(timed(60, "a ferry, a ferry"),), language="en", duration=64), "json")
    (tmp_path / "may").mkdir()
    for name in ("may/a.wav.1f.json", "talk.json", "zoo.json", "talk.mp3"):
        (tmp_path / name).write_text(content)
    (tmp_path / "results.jsonl").write_text('{"audio": "../may/a.wav", "transcript": "may/a.wav.1f.json"}\n[')

    assert main(["search", "ferry", str(tmp_path), "--every", "--json"]) == 0
    names = str(tmp_path / "talk.mp3"), "zoo", "../may/a.wav"
    found = [(hit["recording"], hit["at"]) for hit in json.loads(capsys.readouterr().out)]
    assert found == [(name, at) for name in names for at in (61, 63)]

    assert main(["search", "fairy", str(tmp_path), "--every"]) == 0
    printed = capsys.readouterr()
    assert not printed.out and "Mentions: 0" in printed.err
