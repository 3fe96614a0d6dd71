import os
from datetime import datetime

import av
import pytest

import asr
from tests.formats.test_documents import opened, texts
from tests.formats.test_editors_formats import make_video
from tests.recordings import SAMPLES

CALL = "1\r\n00:00:01,000 --> 00:00:02,000\r\nA: Ready?\r\n\r\n2\r\n00:00:03,000 --> 00:00:04,000\r\nB: Yes.\r\n"


@pytest.fixture
def call(tmp_path):
    (path := tmp_path / "call.srt").write_bytes(CALL.encode("utf-8-sig"))
    return path


@pytest.fixture
def talk(tmp_path):
    (path := tmp_path / "talk.vtt").write_text("WEBVTT\n\n00:01.000 --> 00:02.000\nHello.\n")
    return path


def test_speakers_are_renamed(command, call):
    assert command("render", call, "--rename", "A=Ada L.", "--rename", "B=x=y").out == "Ada L.: Ready?\nx=y: Yes.\n"


@pytest.mark.parametrize(
    ("names", "cause"), [(["Ada"], "OLD=NEW"), (["C=Cy"], "its speakers are A, B"), (["A=Al", "A=Ada"], "two names")]
)
def test_a_wrong_renaming_is_wrong_usage(command, call, names, cause):
    outcome = command("render", call, *(f"--rename={name}" for name in names))
    assert (outcome.status, outcome.out) == (2, "") and cause in outcome.err


def test_all_has_rttm_only_where_there_are_speakers(command, call, talk, tmp_path):
    assert command("render", call, talk, "-o", tmp_path / "out").status == 0
    written = {file.name for file in (tmp_path / "out").glob("[!.]*")}
    assert written == {f"{stem}.{name}" for stem in ("call", "talk") for name in asr.FORMATS} | {"call.rttm"}
    assert (tmp_path / "out/call.rttm").read_text().startswith("SPEAKER call 1 1.000 1.000 ")


def test_a_file_without_speakers_does_not_stop_the_others(command, call, talk):
    outcome = command("render", talk, call, "-f", "rttm")
    assert outcome.status == 1 and "talk.vtt: rttm needs" in outcome.err and outcome.out.count("SPEAKER call") == 2


def test_all_leaves_a_persons_notes_alone(command, call, tmp_path):
    (notes := tmp_path / "call.md").write_text("My notes")
    outcome = command("render", call, "-o", tmp_path)
    assert outcome.status == 0 and "call.md" in outcome.err and (tmp_path / "call.txt").exists()
    assert command("render", call, "-o", tmp_path, "-f", "md").status == 1
    assert notes.read_text() == "My notes"


def test_times_are_shifted_and_stretched_and_broken_rules_are_listed(command, call):
    outcome = command("render", call, "-f", "ass", "--shift", "-0.5", "--frame-rate-from", "25", "--frame-rate", "50")
    assert "0:00:01.00,0:00:01.50,Default,,0,0,0,,Yes." in outcome.out.replace(",B,", ",,")
    assert (outcome.status, outcome.err) == (0, "warning: call: subtitle cues shorter than 0.83 s: 1, 2\n")


@pytest.mark.system
def test_files_are_embedded_as_tracks_in_the_language_of_their_names(command, call, talk, tmp_path):
    video, out = make_video(tmp_path / "film.avi"), tmp_path / "out"
    arguments = "render", call.rename(tmp_path / "film.de.srt"), talk, "--embed", video, "-o", out
    assert command(*arguments[:-2]).status == 2
    assert command(*arguments).status == command(*arguments).status == 0
    assert {file.name for file in out.iterdir()} == {"film.subtitled.mkv", ".sayso-outputs"}
    with av.open(out / "film.subtitled.mkv") as container:
        assert [stream.language for stream in container.streams.subtitles] == ["ger", None]
    (out / "film.subtitled.mkv").write_text("My own cut")
    assert command(*arguments).status == 1 and (out / "film.subtitled.mkv").read_text() == "My own cut"


@pytest.mark.parametrize("format", ["html", "docx"])
def test_a_document_is_titled_and_dated_by_its_file(command, call, tmp_path, format):
    def heading(*flags):
        assert command("render", call, "-f", format, "-o", tmp_path, *flags).status == 0
        return texts(opened((tmp_path / f"call.{format}").read_bytes(), format))[:2]

    os.utime(call, (0, datetime(2020, 2, 29, 12).timestamp()))
    assert heading() == ["call", "Date: 2020-02-29 · Length: 00:00:04"]
    assert "1999-12-31" in heading("--date", "1999-12-31")[1]


def test_a_word_file_is_not_printed(command, call):
    outcome = command("render", call, "-f", "docx")
    assert (outcome.status, outcome.out) == (2, "") and "--output-dir" in outcome.err


@pytest.mark.parametrize(
    ("flags", "cause"), [([], "nothing is marked"), (["--redact-phrases", "hello", "--shift", "1"], "wrong words")]
)
def test_no_copy_is_called_redacted_that_would_not_be(command, talk, tmp_path, flags, cause):
    audio = SAMPLES / "garden.flac"
    outcome = command("render", talk, "-o", tmp_path / "out", "--redacted-audio", "--audio", audio, *flags)
    assert outcome.status == 2 and cause in outcome.err and not list(tmp_path.glob("out/talk*"))


def test_a_folder_is_not_redacted_into_itself(command, talk, tmp_path):
    assert command("render", talk, "-o", tmp_path / "out", "-f", "json").status == 0
    outcome = command("render", tmp_path / "out", "-o", tmp_path / "out", "--redact-phrases", "hello")
    assert outcome.status == 2 and "would stay unredacted" in outcome.err
