import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from asr import Options, read_transcript
from serving.jobs.batch import inputs, work
from tests import recordings
from tests.serving.jobs.batches import copy_samples, results, write_manifest, written_at
from tests.systems import ODD_NAME

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def folder(tmp_path):
    return copy_samples(tmp_path / "audio", {"a.flac": "phrase", "b.flac": "word"})


def test_a_folder_is_mirrored_and_a_bad_file_recorded(batch, folder, output, transcriber):
    copy_samples(folder, {"may/a.flac": "word", "may/a.WAV": "phrase", ".cache/a.flac": "word"})
    (folder / "may" / "again").symlink_to(folder)
    (folder / "broken.mp3").write_text("not audio")
    (folder / "notes.txt").write_text("not audio")

    status, messages = batch(folder)

    first, _, broken, *rest = results(output)
    assert status == 1
    assert first == {
        "audio": "a.flac",
        "text": recordings.text("phrase"),
        "duration": pytest.approx(2.727, abs=0.001),
        "language": "en",
        "warnings": [],
        "model": "tiny",
        "revision": transcriber.models["tiny"].revision,
        "transcript": "a.flac.json",
    }
    assert broken == {"audio": "broken.mp3", "error": "broken.mp3: not audio, or not in a known format"}
    assert [line["transcript"] for line in rest] == ["may/a.WAV.json", "may/a.flac.json"]
    assert [read_transcript(output / line["transcript"]).text for line in rest] == [line["text"] for line in rest]
    assert all(part in messages for part in ("*.txt", "5 of 5 to do", "error: broken.mp3", "4 finished, 1 failed"))


def test_rows_have_their_own_options_and_keep_their_columns(batch, folder, output):
    (folder / "list.csv").write_text(
        "\ufeffCalls in May\n\nID;Audio;Text;Word_Timestamps;End;Language\n"
        "1;a.flac;Please;TRUE;;\n2;a.flac;;;1.0;English\n3;a.flac;;yes;;\n;;;\n4;b.flac;;maybe;;\n5;b.flac;;;;Klingon\n"
    )
    status, _ = batch(folder / "list.csv", "--languages", "en,de")

    timed, clipped, repeated, *wrong = lines = results(output)
    assert status == 1
    assert [line["id"] for line in lines] == list("12345")
    assert (timed["text"], timed["input_text"]) == (recordings.text("phrase"), "Please")
    assert read_transcript(output / timed["transcript"]).segments[0].words
    assert "leave" not in read_transcript(output / clipped["transcript"]).text
    assert repeated["transcript"] == timed["transcript"]
    assert wrong[0]["error"] == "line 8: word_timestamps must be true or false, not 'maybe'"
    assert wrong[1]["error"].startswith("line 9: ") and "Klingon" in wrong[1]["error"]


def test_any_name_stays_inside_the_output_and_apart_from_the_others(batch, folder, output, tmp_path):
    long_name, not_utf8 = f"{'x' * 250}.flac", f"{ODD_NAME}.flac"
    copy_samples(folder, {"A.flac": "word", "../a.flac": "word", long_name: "word", not_utf8: "word"})
    names = ["a.flac", "A.flac", "../a.flac", str(tmp_path / "a.flac"), not_utf8, long_name]
    batch(write_manifest(folder / "list.jsonl", [{"audio": name} for name in names]))

    *saved, too_long = lines = results(output)
    assert [line["audio"] for line in lines] == names
    assert len({line["transcript"].casefold() for line in saved}) == len(saved)
    assert {output / line["transcript"] for line in saved} == set(tmp_path.rglob("*.json"))
    assert "cannot save its transcript" in too_long["error"]


def test_a_slow_listing_shows_how_far_it_is(batch, folder, monkeypatch):
    monkeypatch.setattr(inputs, "LOG_EVERY_SECONDS", 0)
    assert "2 rows looked up so far" in batch(folder)[1]


def test_a_second_run_does_only_what_is_missing_failed_or_changed(batch, folder, output):
    copy_samples(folder, dict.fromkeys(["touched.flac", "lost.flac", "option.flac", "new.flac"], "word"))
    rows = [{"audio": f"{name}.flac", "id": 1} for name in ("a", "touched", "lost", "option", "late")]
    batch(write_manifest(folder / "list.jsonl", rows))
    before = written_at(output)

    os.utime(folder / "touched.flac", (1, 1))
    (output / "lost.flac.json").unlink()
    copy_samples(folder, {"late.flac": "word"})
    rows[0]["id"], rows[3]["language"] = 2, "en"
    status, messages = batch(write_manifest(folder / "list.jsonl", [{"audio": "new.flac"}, *rows]))

    assert status == 0
    assert messages.startswith("5 of 6 to do: 3 missing or failed, 2 changed, 1 already finished")
    assert dict(before.items() & written_at(output).items()).keys() == {"a.flac.json"}
    assert [line.get("id") for line in results(output)] == [None, 2, 1, 1, 1, 1]


def test_other_flags_settings_or_model_count_as_changes(batch, folder, transcriber, monkeypatch):
    batch(folder)
    assert "0 changed" in batch(folder, "--threads", "1", "--temperature", "0")[1]
    assert "2 changed" in batch(folder, "--language", "en")[1]
    assert "2 changed" in batch(folder, "--language", "en", "--exact")[1]
    monkeypatch.setitem(transcriber.models, "tiny", replace(transcriber.models["tiny"], revision="newer"))
    assert "2 changed" in batch(folder, "--language", "en", "--exact")[1]


def test_another_clip_of_a_known_speaker_counts_as_a_change(batch, folder, transcriber, tmp_path, monkeypatch):
    transcript = transcriber.transcribe(folder / "b.flac", language="en")
    monkeypatch.setattr(transcriber, "transcribe", lambda *_, **__: transcript)
    clip = shutil.copy(folder / "a.flac", tmp_path / "ada.flac")
    batch(folder, f"--known-speakers=Ada={clip}")
    assert "0 changed, 2 already" in batch(folder, f"--known-speakers=Ada={clip}")[1]
    shutil.copy(folder / "b.flac", clip)
    assert "2 changed" in batch(folder, f"--known-speakers=Ada={clip}")[1]


def test_work_is_not_lost_while_its_audio_or_row_is_away(batch, folder, output):
    batch(folder)
    before = results(output)
    (folder / "a.flac").rename(folder / "away")
    batch(write_manifest(folder / "list.jsonl", [{"audio": "a.flac"}]))
    assert results(output) == [{"audio": "a.flac", "error": "a.flac: no such file"}]

    (folder / "away").rename(folder / "a.flac")
    (output / "results.jsonl").write_text('{"audio": "a.fl')
    assert "0 of 2 to do" in batch(folder)[1]
    assert results(output) == before


@pytest.mark.parametrize(
    ("source", "flags", "status", "message"),
    [
        ("bad.csv", [], 1, "bad.csv, line 3: more cells"),
        ("gone", [], 1, "no such folder or manifest"),
        ("empty", [], 1, "no audio or video files"),
        ("a.flac", [], 2, "is a recording"),
        ("../output/results.jsonl", [], 2, "would overwrite the manifest"),
        (".", ["--suppress-tokens", "99999"], 2, "suppress_tokens"),
        ("good.csv", ["--suppress-tokens", "99999"], 2, "suppress_tokens"),
    ],
)
def test_a_fault_in_the_whole_job_stops_it(batch, folder, output, source, flags, status, message):
    (folder / "empty").mkdir()
    (folder / "bad.csv").write_text("audio\na.flac\nb.flac,en\n")
    (folder / "good.csv").write_text("audio,language\na.flac,en\n")
    found_status, messages = batch(folder / source, *flags)
    assert found_status == status and message in messages.splitlines()[-1]
    assert not list(output.glob("*.json"))


@pytest.mark.parametrize(("size_bytes", "most"), [(1000, work.ITEMS_AT_ONCE), (10**9, work.LARGE_FILES_AT_ONCE)])
def test_the_files_in_progress_are_bounded(transcriber, size_bytes, most):
    in_progress, counts = set(), []

    def tasks():
        for index in range(100):
            in_progress.add(str(index))
            counts.append(len(in_progress))
            yield work.Task(str(index), "gone.flac", "gone.flac", size_bytes, None, {})

    options = Options()
    work.LocalWorkers(transcriber).run(tasks(), options, lambda task, _: in_progress.remove(task.transcript_path))
    assert (len(counts), max(counts), in_progress) == (100, most, set())


def test_an_output_folder_from_version_1_is_resumed(batch, tmp_path, output, transcriber, monkeypatch):
    shutil.copytree(FIXTURES / "output-version-1", output)
    expected = results(output)
    folder = copy_samples(tmp_path / "audio", {"phrase.flac": "phrase"})
    os.utime(folder / "phrase.flac", (0, 0))
    monkeypatch.setitem(
        transcriber.models, "tiny", replace(transcriber.models["tiny"], revision=expected[0]["revision"])
    )
    manifest = write_manifest(folder / "list.jsonl", [{"audio": "phrase.flac", "id": 1, "language": "en"}])
    manifest.write_text(manifest.read_text() + '{"audio": "gone.flac", "id": 2}\n')

    assert "1 already finished" in batch(manifest)[1]
    assert results(output) == expected
    assert read_transcript(output / expected[0]["transcript"]).text == expected[0]["text"]


def test_an_output_folder_from_a_later_release_is_refused(batch, folder, output):
    batch(folder)
    with closing(sqlite3.connect(output / "state.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 2")
    status, messages = batch(folder)
    assert status == 1 and "upgrade Sayso" in messages
