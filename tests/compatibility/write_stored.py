"""Writes one example of each stored format, with the release in the current folder.

    cd CLONE_OF_THE_RELEASE && PYTHONPATH=. python PATH/TO/write_stored.py NEW_FOLDER

Run it once for each release that changes a format. A folder that has been committed is never written again.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests import servers

SAMPLES = Path("samples").absolute()
TRANSCRIPTIONS = "/v1/audio/transcriptions"
# The server's clock is set to the year 2100, so that nothing it stores has expired when a test opens it.
SERVE_IN_2100 = """
import sys, serving.cli, serving.jobs.server.state as state
state.now = lambda: 4_102_444_800
sys.exit(serving.cli.main())
"""


def transcribe(*arguments, cwd=None, status=0):
    done = subprocess.run([sys.executable, "-m", "serving.cli", *map(str, arguments)], cwd=cwd, stdout=subprocess.PIPE)
    assert done.returncode == status
    return done.stdout


def write_transcripts_and_index(folder):
    flags = ["--model", "base", "--output-format", "json", "--output-dir", folder]
    too_long_prompt = "Hello. " * 200  # for a warning
    transcribe(SAMPLES / "train.flac", SAMPLES / "mandarin.flac", *flags)
    transcribe(SAMPLES / "garden.flac", "--word-timestamps", "--channel-names=Ann", "--prompt", too_long_prompt, *flags)
    hits = transcribe("search", "when does the train leave", ".", "--json", cwd=folder)
    (folder.parent / "search-hits.json").write_bytes(hits)


def write_batch(folder):
    rows = [
        {"id": 1, "audio": "phrase.flac", "language": "en"},
        {"id": 2, "audio": "may/hello.flac", "start": 0, "end": 2, "hotwords": "Sayso, welcome"},
        {"id": 3, "audio": "may/hello.flac", "word_timestamps": True},
        {"id": 4, "audio": "gone.flac"},
    ]
    manifest = folder.parent / "batch-manifest.jsonl"
    manifest.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    with tempfile.TemporaryDirectory() as audio:
        Path(audio, "may").mkdir()
        for name in ("phrase.flac", "may/hello.flac"):
            os.utime(shutil.copy(SAMPLES / Path(name).name, Path(audio, name)), (0, 0))
        transcribe("batch", shutil.copy(manifest, audio), "--output-dir", folder, "--model", "tiny", status=1)


def submit(client, bodies):
    lines = [{"custom_id": name, "method": "POST", "url": TRANSCRIPTIONS, "body": body} for name, body in bodies]
    content = "".join(f"{json.dumps(line)}\n" for line in lines).encode()
    file = client.files.create(file=("lines.jsonl", content), purpose="batch")
    return client.batches.create(
        input_file_id=file.id, endpoint=TRANSCRIPTIONS, completion_window="24h", metadata={"team": "support"}
    ).id


def write_server_jobs(folder):
    """A completed batch, a refused one, and one that the server was stopped in the middle of."""
    servers.SERVE[2] = SERVE_IN_2100
    with servers.Server("--model", "tiny", "--data-dir", folder) as server:
        client = server.openai()
        audio = client.files.create(file=SAMPLES / "phrase.flac", purpose="user_data")
        body = {"file_id": audio.id, "language": "en"}
        completed = submit(client, [("good", body), ("bad", {"file_id": "file-gone"})])
        servers.wait_for(lambda: client.batches.retrieve(completed).status == "completed")
        submit(client, [("twice", body), ("twice", body)])
        unfinished = submit(client, [(f"line-{number}", body) for number in range(24)])
        replies = {route: server.http.get(f"/v1/{route}").json()["data"] for route in ("files", "batches")}
        servers.wait_for(lambda: client.batches.retrieve(unfinished).request_counts.completed)
    (folder.parent / "server-replies.json").write_text(json.dumps(replies, indent=1))


if __name__ == "__main__":
    destination = Path(sys.argv[1]).absolute()
    destination.mkdir(parents=True)
    write_transcripts_and_index(destination / "transcripts")
    write_batch(destination / "batch-output")
    write_server_jobs(destination / "server-data")
