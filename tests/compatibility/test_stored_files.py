"""The files that release 0.1.0 wrote, through write_stored.py, open whole through documented interfaces."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import pytest

from asr import read_transcript, render
from asr.loading.hub import find_model
from serving.cli import main
from tests import recordings
from tests.servers import Server, wait_for

RELEASE = Path(__file__).with_name("release-0.1.0")
EMBEDDER, EMBEDDER_COMMIT = "sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"


def lines_of(content):
    return [json.loads(line) for line in content.splitlines()]


def known_part(found, stored):
    """Returns `found` without the keys that `stored` lacks, since a later release may add keys."""
    if isinstance(found, dict) and isinstance(stored, dict):
        return {key: known_part(found[key], stored[key]) for key in stored if key in found}
    if isinstance(found, list | tuple) and isinstance(stored, list) and len(found) == len(stored):
        return [known_part(*pair) for pair in zip(found, stored, strict=True)]
    return found


@pytest.mark.parametrize("name", ["garden.json", "mandarin.json", "train.json"])
def test_a_transcript_keeps_every_value(name):
    path = RELEASE / "transcripts" / name
    stored, transcript = json.loads(path.read_bytes()), read_transcript(path)
    del stored["version"]
    assert known_part(json.loads(render(transcript, "json")), stored) == stored
    for segment in stored["segments"]:
        del segment["id"], segment["seek"]
    assert known_part(asdict(transcript) | {"text": transcript.text}, stored) == stored


def test_a_batch_resumes_with_nothing_to_redo(tmp_path):
    output = shutil.copytree(RELEASE / "batch-output", tmp_path / "output")
    (tmp_path / "may").mkdir()
    for name in ("phrase.flac", "may/hello.flac"):
        os.utime(shutil.copy(recordings.path(Path(name).stem), tmp_path / name), (0, 0))
    manifest = shutil.copy(RELEASE / "batch-manifest.jsonl", tmp_path)
    *finished, failed = lines_of((output / "results.jsonl").read_bytes())
    transcripts = [output / row["transcript"] for row in finished]
    written_at = [path.stat().st_mtime_ns for path in transcripts]
    (output / "results.jsonl").unlink()  # so that every line has to come from state.sqlite
    shutil.copy(recordings.path("phrase"), tmp_path / failed["audio"])

    assert main(["batch", manifest, "--output-dir", str(output), "--model", "tiny", "-f", "srt", "--csv"]) == 0
    assert "window" in (output / "phrase.srt").read_text() and len(list(output.glob("may/*.srt"))) == 2
    *kept, new = lines_of((output / "results.jsonl").read_bytes())
    assert known_part(kept, finished) == finished and "window" in new["text"]
    assert [path.stat().st_mtime_ns for path in transcripts] == written_at


@pytest.mark.parametrize(("sample", "status"), [("phrase", 0), ("train", 1)])
def test_a_batch_replaces_its_old_output_only_for_the_same_recording(tmp_path, sample, status):
    output = shutil.copytree(RELEASE / "batch-output", tmp_path / "output")
    shutil.copy(recordings.path(sample), tmp_path / "phrase.flac")
    (tmp_path / "list.jsonl").write_text('{"audio": "phrase.flac"}\n')

    assert main(["batch", str(tmp_path / "list.jsonl"), "--output-dir", str(output), "--model", "tiny"]) == status
    assert "window" in read_transcript(output / "phrase.flac.json").text


def test_a_server_keeps_its_files_and_batches_and_finishes_the_one_in_progress(tmp_path):
    data = shutil.copytree(RELEASE / "server-data", tmp_path / "data")
    replies = json.loads((RELEASE / "server-replies.json").read_bytes())
    unfinished, *ended = replies["batches"]
    with closing(sqlite3.connect(data / "jobs.sqlite")) as database:
        lines_done = [json.loads(line) for [line] in database.execute("SELECT content FROM lines WHERE succeeded")]
    assert 0 < len(lines_done) < unfinished["request_counts"]["total"]

    with Server("--model", "tiny", "--data-dir", data) as server:
        for file in replies["files"]:
            assert known_part(server.http.get(f"/v1/files/{file['id']}").json(), file) == file
            content = server.http.get(f"/v1/files/{file['id']}/content").content
            assert content == (RELEASE / "server-data/files" / file["id"]).read_bytes()
        for batch in ended:
            assert known_part(server.http.get(f"/v1/batches/{batch['id']}").json(), batch) == batch
        output_id = wait_for(lambda: server.http.get(f"/v1/batches/{unfinished['id']}").json()["output_file_id"], 300)
        lines = lines_of(server.http.get(f"/v1/files/{output_id}/content").content)

    assert [line["custom_id"] for line in lines] == [f"line-{number}" for number in range(24)]
    assert all("window" in line["response"]["body"]["text"] for line in lines)
    assert all(line in lines for line in lines_done)


def test_a_search_uses_the_stored_index(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(RELEASE / "transcripts", tmp_path / "transcripts"))
    # An index is of one commit of its embedder. The hub's head moves on with the same weights, so give it that name.
    embedder = shutil.copytree(find_model(EMBEDDER), tmp_path / "models--embedder" / "snapshots" / EMBEDDER_COMMIT)
    assert main(["search", "when does the train leave", ".", "--json", "--embedder", str(embedder)]) == 0
    printed, messages = capsys.readouterr()
    assert "Indexing" not in messages and "Rebuilding" not in messages
    stored = json.loads((RELEASE / "search-hits.json").read_bytes())
    for hit in stored:
        del hit["score"]  # its last digits depend on the processor
    assert b"train leaves" not in Path(".sayso-search.sqlite").read_bytes()
    hits = known_part(json.loads(printed), stored)
    assert hits[0] == stored[0] and all(hit in hits for hit in stored)
