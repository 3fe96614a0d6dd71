import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from asr import Options, read_transcript
from serving.jobs.batch import inputs, storage, workers
from serving.jobs.batch.workers import LocalWorkers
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
        "confidence": pytest.approx(0.95, abs=0.05),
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


def test_a_terminal_gets_a_bar(batch, folder, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    status, messages = batch(folder)
    assert status == 0 and "━" in messages and "0 failed" in messages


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


def test_a_removed_recording_keeps_its_row_until_its_transcript_is_deleted(batch, folder, output):
    batch(folder)
    first, second = results(output)
    (folder / "a.flac").rename(folder / "away")
    (output / "results.jsonl").write_text('{"audio": "a.fl')
    status, messages = batch(folder, "--csv")
    assert status == 0 and "1 kept from earlier runs" in messages and results(output) == [second, first]
    assert first["text"] in (output / "results.csv").read_text()

    (folder / "away").rename(folder / "a.flac")
    assert "0 of 2 to do" in batch(folder)[1] and results(output) == [first, second]

    (folder / "a.flac").unlink()
    (output / "a.flac.json").unlink()
    assert "kept" not in batch(folder)[1] and results(output) == [second]
    assert first["text"].encode() not in (output / "state.sqlite").read_bytes()


def test_a_manifests_results_outlive_their_audio_and_their_rows(batch, folder, output):
    rows = [{"audio": "a.flac", "id": 1}, {"audio": "b.flac", "id": 2, "text": "Yes"}]
    batch(write_manifest(folder / "list.jsonl", rows))
    before = results(output)
    (folder / "a.flac").unlink()
    status, messages = batch(write_manifest(folder / "list.jsonl", rows[:1]))
    assert status == 0 and "2 kept from earlier runs" in messages and results(output) == before

    assert batch(write_manifest(folder / "list.jsonl", [rows[0] | {"start": 1}]))[0] == 1  # that part was never done
    assert results(output)[0] == {"audio": "a.flac", "error": "a.flac: no such file", "id": 1, "start": 1}


def test_a_row_that_gets_another_name_is_listed_once(batch, folder, output):
    batch(write_manifest(folder / "list.jsonl", [{"audio": "a.flac"}]))
    batch(write_manifest(folder / "list.jsonl", [{"audio": "a.flac", "end": 1}, {"audio": "a.flac", "end": 2}]))
    assert [line["end"] for line in results(output)] == [1, 2]


@pytest.fixture
def asked(transcriber, folder, monkeypatch):
    """The options of each transcription, which all give one transcript."""
    transcript, asked = transcriber.transcribe(folder / "b.flac", language="en"), []
    monkeypatch.setattr(transcriber, "transcribe", lambda _, options, **__: asked.append(options) or transcript)
    return asked


@pytest.mark.parametrize(
    ("flags", "added", "changed"),
    [
        ([], ["--speaker-model=other.pt", "--segmentation-model=other.onnx", "--aligner=base"], 0),
        (["--language=en"], ["--detector=base"], 0),
        (["--aligner=base"], ["-f", "srt"], 0),
        ([], ["--detector=base"], 2),
        (["--diarize"], ["--speaker-model=other.pt"], 2),
        (["--word-timestamps"], ["--aligner=base"], 2),
        (["-f", "srt"], ["--aligner=base"], 2),
    ],
)
def test_a_helper_model_counts_as_a_change_only_where_it_is_used(batch, folder, asked, flags, added, changed):
    batch(folder, *flags)
    assert f"{changed} changed" in batch(folder, *flags, *added)[1] and len(asked) == 2 + changed
    assert f"{changed} changed" in batch(folder, *flags)[1]


def test_a_speaker_model_redoes_only_the_rows_that_diarize(batch, folder, asked, monkeypatch):
    manifest = write_manifest(folder / "list.jsonl", [{"audio": "a.flac"}, {"audio": "b.flac", "diarize": True}])
    batch(manifest)
    monkeypatch.setenv("TRANSCRIBE_SPEAKER_MODEL", "other.pt")
    assert "1 changed, 1 already" in batch(manifest)[1] and asked[-1].diarize


def test_naming_the_dtype_that_auto_chose_redoes_nothing(batch, folder, asked, transcriber, monkeypatch):
    for dtype, backend, changed in [("auto", "int8-avx2", 0), ("int8", "int8-avx2", 0), ("float32", "float32-avx2", 2)]:
        monkeypatch.setitem(transcriber.models, "tiny", replace(transcriber.models["tiny"], backend=backend))
        assert f"{changed} changed" in batch(folder, "--dtype", dtype)[1]


def test_a_rows_hotwords_add_to_the_flags(batch, folder, asked, output):
    cells = ["Bo, Ada", ["Smith, John"], [], "", 7]
    rows = [{"audio": "a.flac", "hotwords": cell, "end": end} for end, cell in enumerate(cells, start=1)]
    batch(write_manifest(folder / "list.jsonl", rows), "--hotwords", "Ada,Cy")
    assert {options.end: options.hotwords for options in asked} == {
        1: ("Ada", "Cy", "Bo"),
        2: ("Ada", "Cy", "Smith, John"),
        3: ("Ada", "Cy"),
        4: ("Ada", "Cy"),
    }
    assert "hotwords must be" in results(output)[-1]["error"]
    assert "4 changed" in batch(folder / "list.jsonl", "--hotwords", "Ada,Di")[1]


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


@pytest.mark.parametrize(("size_bytes", "most"), [(1000, workers.ITEMS_AT_ONCE), (10**9, workers.LARGE_FILES_AT_ONCE)])
def test_the_files_in_progress_are_bounded(transcriber, size_bytes, most):
    in_progress, counts = set(), []

    def tasks():
        for index in range(100):
            in_progress.add(str(index))
            counts.append(len(in_progress))
            yield inputs.BatchItem(
                "gone.flac", "gone.flac", "gone", storage.Stamp(size_bytes, ""), transcript_path=str(index)
            )

    options = Options()
    LocalWorkers(transcriber).run(tasks(), options, lambda task, _: in_progress.remove(task.transcript_path))
    assert (len(counts), max(counts), in_progress) == (100, most, set())


@pytest.fixture(params=[1, 2])
def released(request, tmp_path, output, transcriber, monkeypatch):
    """Puts an output folder of each version in place, and returns its manifest."""
    shutil.copytree(FIXTURES / f"output-version-{request.param}", output)
    folder = copy_samples(tmp_path / "audio", {"phrase.flac": "phrase"})
    os.utime(folder / "phrase.flac", (0, 0))
    model = replace(transcriber.models["tiny"], revision=results(output)[0]["revision"])
    monkeypatch.setitem(transcriber.models, "tiny", model)
    rows = [{"audio": "phrase.flac", "id": 1, "language": "en"}, {"audio": "gone.flac", "id": 2}]
    return write_manifest(folder / "list.jsonl", rows)


@pytest.mark.parametrize("flags", [[], ["--speaker-model=other.pt", "--aligner=base"]])
def test_an_output_folder_of_any_version_is_resumed(batch, released, output, flags):
    expected = results(output)
    assert "1 already finished" in batch(released, *flags)[1]
    assert results(output) == expected
    assert read_transcript(output / expected[0]["transcript"]).text == expected[0]["text"]
    assert "1 changed" in batch(released, "--exact")[1]


def test_an_output_folder_of_any_version_keeps_a_row_that_has_left(batch, released, output):
    expected = results(output)[0]
    batch(write_manifest(released, [{"audio": "gone.flac"}]))
    assert results(output)[1] == expected


def test_an_output_folder_from_a_later_release_is_refused(batch, folder, output):
    batch(folder)
    with closing(sqlite3.connect(output / "state.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 3")
    status, messages = batch(folder)
    assert status == 1 and "upgrade Sayso" in messages


def test_a_row_that_was_finished_before_to_language_was_an_option_is_kept(batch, tmp_path, output, monkeypatch):
    copy_samples(tmp_path, {"a.flac": "spanish-family", "b.flac": "word"})
    manifest = write_manifest(tmp_path / "list.jsonl", [{"audio": "a.flac", "to_language": "en"}, {"audio": "b.flac"}])
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(inputs, "option_values", lambda row: {})
        batch(manifest)
    before = written_at(output)

    write_manifest(manifest, [{"audio": name, "to_language": "en"} for name in ("a.flac", "b.flac")])
    assert batch(manifest)[0] == 0
    assert [written_at(output)[name] == before[name] for name in before] == [True, False]

    (output / "a.flac.json").unlink()
    assert batch(manifest)[0] == 0 and "family" in results(output)[0]["text"]
