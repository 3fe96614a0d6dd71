import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile

import asr
from asr.formats.paragraphs import cut_sentences
from tests.formats.test_markdown import said

RATE = 16000
WORDS = [(" Stop.", 1, 2, 0.5), (" Go", 2.1, 3, 1), (" on", 3, 4, 0.5)]
SEGMENTS = (
    replace(
        said(1, "Stop. Go on", "Ada", seconds=3),
        words=tuple(asr.Word(word=word, start=start, end=end, probability=p) for word, start, end, p in WORDS),
    ),
    said(4.5, "now.", "Ada", seconds=5),
    replace(said(9, "Yes.", "Bo"), confidence=0.25),
    said(28, "Bye."),
)


def record(folder, name, seconds=30, segments=SEGMENTS):
    """Write noise and a transcript of it, and return the samples."""
    folder.mkdir(exist_ok=True)
    samples = np.random.default_rng(list(bytes(folder))).integers(-9000, 9000, seconds * RATE, dtype=np.int16)
    soundfile.write(folder / f"{name}.wav", samples, RATE)
    transcript = asr.Transcript(segments=segments, language="en", duration=seconds)
    (folder / f"{name}.json").write_bytes(asr.render_bytes(transcript, "json"))
    return samples


def rows_in(folder):
    rows = [json.loads(line) for line in (folder / "train/metadata.jsonl").read_bytes().splitlines()]
    assert sorted(row["file_name"] for row in rows) == sorted(path.name for path in folder.glob("train/*.wav"))
    return rows


def test_each_sentence_gets_its_own_samples(command, tmp_path):
    samples = record(tmp_path, "My [1st] call")
    assert command("render", tmp_path / "My [1st] call.json", "--clips", tmp_path / "set").status == 0
    rows = rows_in(tmp_path / "set")
    assert [[row[key] for key in ("text", "speaker", "confidence", "start", "end")] for row in rows] == [
        ["Stop.", "Ada", 0.5, 0.85, 2.05],
        ["Go on now.", "Ada", 0.75, 2.05, 9.5],
        ["Yes.", "Bo", 0.25, 9, 11.15],
        ["Bye.", "", 1, 27.85, 30],
    ]
    assert rows[0]["file_name"] == "my-1st-call-00001.wav"
    for row in rows:
        clip, rate = soundfile.read(tmp_path / "set/train" / row["file_name"], dtype="int16")
        assert rate == RATE and np.array_equal(clip, samples[round(row["start"] * RATE) : round(row["end"] * RATE)])


def test_speech_with_no_full_stop_is_cut_by_30_seconds():
    sentences = cut_sentences([said(start, "and so on", seconds=7) for start in range(0, 70, 7)])
    assert list(map(len, sentences)) == [4, 4, 2]


def test_recordings_are_added_and_replaced_but_never_mixed_up(command, tmp_path):
    for folder in ("a", "b"):
        record(tmp_path / folder, "call")
        assert command("render", tmp_path / folder, "--clips", tmp_path / "set").status == 0
    assert len(rows_in(tmp_path / "set")) == 8
    record(tmp_path / "b", "call", segments=(said(0, "Shorter."),))
    assert command("render", tmp_path / "b", "--clips", tmp_path / "set").status == 0
    assert [row["text"] for row in rows_in(tmp_path / "set")][3:] == ["Bye.", "Shorter."]


@pytest.mark.parametrize("audio", ["calls", "calls/call.wav"])
def test_a_recording_that_lies_elsewhere_must_be_named(command, tmp_path, audio):
    record(tmp_path / "calls", "call")
    arguments = "render", (tmp_path / "calls/call.json").rename(tmp_path / "call.json"), "--clips", tmp_path / "set"
    assert "--audio" in command(*arguments).err
    assert command(*arguments, "--audio", tmp_path / audio).status == 0 and len(rows_in(tmp_path / "set")) == 4


def test_a_wrong_recording_and_edited_metadata_lose_nothing(command, tmp_path):
    record(tmp_path, "call")
    arguments = "render", tmp_path / "call.json", "--clips", tmp_path / "set"
    command(*arguments)
    before = {path: path.read_bytes() for path in tmp_path.glob("set/train/*")}
    record(tmp_path, "call", seconds=20)
    outcome = command(*arguments)
    assert outcome.status == 1 and "ends before the text at 28.0 s" in outcome.err
    assert {path: path.read_bytes() for path in tmp_path.glob("set/train/*")} == before

    (metadata := tmp_path / "set/train/metadata.jsonl").write_text("corrected")
    assert "has changed" in command(*arguments).err and metadata.read_text() == "corrected"


def test_a_lone_transcript_fails_as_one_of_many_does(command, tmp_path):
    record(tmp_path / "in", "call")
    outcome = command("render", tmp_path / "in", "--clips", tmp_path / "set", "--rename", "Nobody=Ada")
    assert outcome.status == 1 and "call.json: " in outcome.err and "0 clips written" in outcome.err


def test_a_transcript_that_cannot_be_redacted_is_named_and_stops_no_other(command, tmp_path):
    record(tmp_path / "in", "a", segments=(replace(said(1, "Hallo."), language="de"),))
    record(tmp_path / "in", "b")
    outcome = command("render", tmp_path / "in", "--clips", tmp_path / "set", "--redact", "numbers")
    assert outcome.status == 1 and "a.json: redact knows only English" in outcome.err
    assert {row["recording"] for row in rows_in(tmp_path / "set")} == {"b.wav"}
