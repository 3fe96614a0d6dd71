import json
import math
import re
from dataclasses import replace
from pathlib import Path

import pytest

from asr.core.errors import InputError
from asr.core.results import Notice, Segment, Transcript, Word
from asr.formats import FORMATS, read_transcript, render

# Users hold files like this one. Never edit it: a new version gets a fixture of its own.
VERSION_1 = Path(__file__).parent / "fixtures" / "version-1.json"

TRANSCRIPT = Transcript(
    language="en",
    duration=6.5,
    model="base",
    warnings=(
        Notice("damaged_audio", "This part could not be decoded.", 2.0, 3.0),
        Notice("prompt_trimmed", "The prompt was shortened."),
    ),
    segments=(
        Segment(
            start=0.5, end=1.5, text=" Hello there.", language="en", speaker="agent", confidence=0.9,
            tokens=(2425, 456, 13), avg_logprob=-0.25, compression_ratio=0.6, no_speech_prob=0.01,
            words=(
                Word(word=" Hello", start=0.5, end=1.0, probability=0.95, speaker="agent"),
                Word(word=" there.", start=1.0, end=1.5, probability=0.85),
            ),
        ),
        Segment(
            start=4.0, end=5.0, text=" 你好。", language="zh", confidence=0.7,
            temperature=0.2, avg_logprob=-0.5, compression_ratio=0.5, no_speech_prob=0.02,
        ),
    ),
)  # fmt: skip


@pytest.fixture
def path(tmp_path):
    return tmp_path / "talk.json"


def test_version_1_opens():
    assert read_transcript(VERSION_1) == TRANSCRIPT


def test_version_1_is_written():
    written = json.loads(render(TRANSCRIPT, "json"))
    for part in (written, *written["segments"]):
        del part["text_checksum"]
    assert written.pop("cuts") and written.pop("cut_with") == {}  # added since, and skipped by older readers
    assert written.pop("speakers") == [{"speaker": "agent", "seconds": 1.0, "words": 2, "turns": 1}]
    assert written == json.loads(VERSION_1.read_bytes())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_transcript_renders_as_the_original(path, encoding):
    path.write_text(render(TRANSCRIPT, "json"), encoding=encoding)
    for name in FORMATS:
        assert render(read_transcript(path), name) == render(TRANSCRIPT, name)


def test_openai_whispers_json_opens(path):
    words = [{"word": " Ja.", "start": 0.2, "end": 0.8, "probability": 0.5}]
    segment = {"id": 0, "seek": 0, "start": 0.2, "end": 0.8, "text": " Ja.", "avg_logprob": -1.0, "words": words}
    path.write_text(json.dumps({"text": " Ja.", "segments": [segment], "language": "German"}))
    transcript = read_transcript(path)
    assert (transcript.text, transcript.language, transcript.duration) == ("Ja.", "de", 0.8)
    assert transcript.segments[0].words == (Word(**words[0]),)
    assert transcript.segments[0].confidence == pytest.approx(1 / math.e)


def test_whisperxs_json_opens(path):
    def word(text, start=None, end=None):
        return {"word": text} | ({"start": start, "end": end, "score": 0.5} if end else {})

    segments = [
        {"start": 1, "end": 4, "text": " Take 12 13 now.", "speaker": "SPEAKER_00"},
        {"start": 5, "end": 8, "text": "7 or 8", "speaker": "SPEAKER_00"},
    ]
    segments[0]["words"] = [word("Take", 1, 2), word("12"), word("13"), word("now.", 3, 4)]
    segments[1]["words"] = [word("7"), word("or", 6, 7), word("8")]
    path.write_text(json.dumps({"segments": segments, "word_segments": [], "language": "en"}))
    transcript = read_transcript(path)
    assert transcript.text == "Take 12 13 now. 7 or 8"
    words = [word for segment in transcript.segments for word in segment.words]
    assert [(word.word, word.start, word.end) for word in words] == [
        *((" Take", 1, 2), (" 12", 2, 2.5), (" 13", 2.5, 3), (" now.", 3, 4)),
        *((" 7", 5, 6), (" or", 6, 7), (" 8", 7, 8)),
    ]
    assert words[0].probability == 0.5


def test_whole_numbers_may_have_gained_a_point(path):
    path.write_text(json.dumps(json.loads(VERSION_1.read_bytes(), parse_int=float)))
    assert render(read_transcript(path), "json") == render(TRANSCRIPT, "json")


def test_a_score_that_json_cannot_hold_becomes_null():
    transcript = replace(TRANSCRIPT, segments=(Segment(start=0, end=1, text=" Hi.", avg_logprob=-math.inf),))
    assert json.loads(render(transcript, "json"))["segments"][0]["avg_logprob"] is None


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a JSON transcript"),
        (b'{"segments": [\n{"start": 0,', "line 2"),
        (b'{"text": "caf\xe9"}', "not UTF-8"),
        (b"[]", "the top level must be an object"),
        (b'{"text": "Hi."}', "segments is missing"),
        (b'{"version": 2, "parts": []}', "version 2 and this release reads up to 1"),
        (b'{"segments": [{"start": "0:01", "end": 2, "text": ""}]}', "segments[0].start must be a number"),
        (b'{"segments": [{"start": 0, "end": NaN, "text": ""}]}', "segments[0].end must be a time"),
        (b'{"segments": [{"start": 0, "end": 1, "text": "", "words": [{}]}]}', "segments[0].words[0].word is missing"),
    ],
)
def test_other_files_are_refused_with_the_cause(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(InputError, match=rf"talk\.json: .*{re.escape(cause)}"):
        read_transcript(path)


def test_a_missing_file_is_named(path):
    with pytest.raises(InputError, match=r"talk\.json: No such file"):
        read_transcript(path)
