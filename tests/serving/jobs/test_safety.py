"""A batch loses nobody's work, and keeps no secret."""

import os
import sqlite3
from contextlib import closing

import pytest

from asr import read_transcript
from serving.jobs.batch import storage
from serving.urls import without_secrets
from tests import recordings
from tests.serving.jobs.batches import copy_samples, results, write_manifest
from tests.serving.jobs.stores import WebServer


@pytest.fixture
def folder(tmp_path):
    return copy_samples(tmp_path / "audio", {"a.flac": "phrase", "b.bwf": "word"})


def test_another_folder_with_the_same_names_is_refused_and_a_moved_one_is_not(batch, tmp_path, output):
    for month, sample in {"may": "garden", "june": "train"}.items():
        (tmp_path / month).mkdir()
        os.utime(recordings.write(tmp_path / month / "call.wav", recordings.speech(sample)[:40_000]), (0, 0))
    batch(tmp_path / "may")
    may = results(output)
    status, messages = batch(tmp_path / "june")
    assert status == 1 and "another recording" in messages and results(output) == may
    assert "1 already finished" in batch((tmp_path / "may").rename(tmp_path / "moved"))[1]
    assert batch(tmp_path / "june", "--overwrite")[0] == 0 and "train" in results(output)[0]["text"]


def test_a_users_files_and_edits_are_left_alone(batch, folder, output):
    (output / ".scratch").mkdir(parents=True)
    for name in (".scratch/notes", "b.bwf.json"):
        (output / name).write_text("mine")
    assert batch(folder)[0] == 1 and "b.bwf.json is not known to be Sayso's own" in results(output)[1]["error"]
    assert (output / ".scratch/notes").read_text() == (output / "b.bwf.json").read_text() == "mine"

    for name in ("a.flac.json", "results.jsonl"):
        (output / name).write_text((output / name).read_text().replace("window", "door"))
    assert "a.flac.json has changed since" in batch(folder, "--language", "en")[1]
    assert "door" in read_transcript(output / "a.flac.json").text
    assert "door" in (output / "results-edited-1.jsonl").read_text()


@pytest.mark.parametrize("name", ["results.jsonl", "state.sqlite"])
def test_another_programs_file_stops_the_batch(batch, folder, output, name):
    output.mkdir()
    with closing(sqlite3.connect(output / name)) as database:
        database.execute("CREATE TABLE mine (x)")
    content = (output / name).read_bytes()
    assert batch(folder)[0] == batch(folder)[0] == 1
    assert {path.name: path.read_bytes() for path in output.iterdir()} == {name: content}


def test_deleting_the_state_starts_from_nothing(batch, folder, output):
    batch(folder)
    (output / "state.sqlite").unlink()
    status, messages = batch(folder)
    assert status == 0 and "2 of 2 to do" in messages


def test_an_unreadable_subfolder_fails_and_warnings_are_counted(batch, folder, output, monkeypatch):
    def refuse(path, listdir=os.listdir):  # a mode would not stop root
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return listdir(path)

    (folder / "locked").mkdir()
    monkeypatch.setattr(os, "listdir", refuse)
    status, messages = batch(folder, "--patience", "2")
    assert status == 1 and "2 finished (2 with warnings), 1 failed" in messages
    assert results(output)[-1] == {
        "audio": "locked/",
        "error": "locked/: the folder cannot be read (Permission denied)",
    }


def test_no_secret_of_a_url_is_kept_and_a_fresh_signature_redoes_nothing(batch, tmp_path, output, monkeypatch):
    monkeypatch.setattr(storage, "MAX_ATTEMPTS", 1)
    with WebServer() as server:

        def run(secret):
            server.replies = {f"/a.flac?id=1&X-Amz-Signature={secret}%2F": recordings.path("word").read_bytes()}
            server.replies[f"/down.flac?token={secret}"] = 503
            urls = [f"http://ann:{secret}@{server.host}{path}" for path in server.replies]
            return batch(write_manifest(tmp_path / "list.jsonl", [{"audio": url, "link": url} for url in urls]))[1]

        messages = run("hunter2") + run("hunter3")
    assert "1 already finished" in messages and results(output)[0]["audio"] == f"{server.url}/a.flac?id=1"
    stored = b"".join(os.fsencode(path) + path.read_bytes() for path in output.rglob("*") if path.is_file())
    assert b"hunter" not in stored + messages.encode()


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("ftp://ann:p@ss@host/a@b.wav", "ftp://host/a@b.wav"),
        ("https://host/a.wav?sp=r&st=1&se=2&sv=3&sr=b&sig=abc", "https://host/a.wav"),
        ("https://host/get?id=7&Expires=1&Signature=x&Key-Pair-Id=y", "https://host/get?id=7"),
        ("https://host/a.wav?z=0123456789abcdef0123456789", "https://host/a.wav?z=~"),
    ],
)
def test_credentials_are_known_in_their_usual_forms(url, public):
    cleaned = without_secrets(f"error: {url} failed")
    assert cleaned.startswith(f"error: {public}") and len(cleaned) <= len(f"error: {public} failed") + 16 * (
        "~" in public
    )


def test_a_download_has_no_total_time_limit():
    store, _ = storage._open_store("http://127.0.0.1/a.wav")
    assert store.client_kwargs["timeout"].total is None and store.client_kwargs["timeout"].sock_read
