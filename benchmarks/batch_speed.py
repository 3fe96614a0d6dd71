"""The batch command's speed beside the server's, and its own costs as the number of rows grows.

python -m benchmarks.batch_speed throughput MANIFEST
python -m benchmarks.batch_speed prepare MANIFEST FOLDER COUNT, and then rows FOLDER
"""

import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from statistics import median
from unittest.mock import patch

import asr
from benchmarks.harness import run, timed
from serving.jobs.batch.inputs import list_items
from serving.jobs.batch.output import OutputFolder
from serving.jobs.batch.state import TO_DO
from serving.manifest import Row, read_manifest
from tests.servers import Server, wait_for
from tests.serving.jobs import batches

CLIENTS = 16
ROWS_LEFT = 32


def throughput(manifest: Path, model: str = "base", runs: int = 3) -> None:
    """Audio seconds a second, once the model is loaded. Each run has a new process, so nothing is cached."""
    speeds: dict[str, list[float]] = {"batch": [], "server": []}
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as output:
            _, seconds, _ = _run_batch(manifest, Path(output), model)
            audio_seconds = sum(line["duration"] for line in batches.results(Path(output)))
        speeds["batch"].append(audio_seconds / seconds)
        speeds["server"].append(audio_seconds / _server_seconds(list(read_manifest(manifest)), model))
    for name, values in speeds.items():
        print(f"{name}: {median(values):.1f}x real time, the median of {', '.join(f'{each:.1f}' for each in values)}")


def prepare(manifest: Path, folder: Path, count: int, model: str = "tiny") -> None:
    """For `rows`: `count` links to the manifest's audio, and an output folder in which all but a few are finished.

    Those are given one real transcript over and over, since transcribing them would take hours.
    """
    paths = [row.audio.resolve() for row in read_manifest(manifest)]
    with asr.Transcriber(model) as transcriber:
        transcript, info = transcriber.transcribe(paths[0]), transcriber.models[model]
    rows = []
    for index in range(count):
        audio = paths[index % len(paths)]
        link = folder / "audio" / str(index // 1000) / f"{index}{audio.suffix}"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(audio)
        rows.append({"audio": str(link.relative_to(folder)), "id": index, "language": "en"})
    source = batches.write_manifest(folder / "list.jsonl", rows)
    with OutputFolder(folder / "resumed") as output, patch("os.fsync"):
        output.enter(str(source), list_items(str(source), output.scratch), asr.Options(), formats_time_words=False)
        output.state.compare(info, asr.Settings(), output.has_transcript)
        output.begin_results()
        for item in islice(output.state.distinct_rows(*TO_DO), count - ROWS_LEFT):
            output.record(item, transcript, info)


def rows(folder: Path, model: str = "tiny") -> None:
    """Start the job in a prepared folder afresh, and resume it."""
    source = folder / "list.jsonl"
    with tempfile.TemporaryDirectory() as output:
        starting, _, peak = _run_batch(source, Path(output), model, stop_at=ROWS_LEFT)
    print(f"new: {starting:.1f} s to start, {peak:.0f} MB at the peak of its first {ROWS_LEFT} files")
    starting, seconds, peak = _run_batch(source, folder / "resumed", model)
    print(f"resumed: {starting:.1f} s to start, {seconds:.1f} s more to end, {peak:.0f} MB at the peak")


def _run_batch(source: Path, output: Path, model: str, stop_at: int | None = None) -> tuple[float, float, float]:
    """The seconds until it says what is to do, those from then until its summary, and its peak memory in MB."""
    started = time.perf_counter()
    with batches.start(source, output, model=model) as process:
        print(next(line for line in process.stderr if " to do: " in line), end="")
        ready = time.perf_counter()
        if stop_at:
            wait_for(lambda: batches.count_lines(output) >= stop_at)
            process.kill()
        else:
            next(line for line in process.stderr if " of audio in " in line)
        ended = time.perf_counter()
        peak_kib = os.wait4(process.pid, 0)[2].ru_maxrss
    return ready - started, ended - ready, peak_kib * 1024 / 10**6


def _server_seconds(rows: list[Row], model: str) -> float:
    with Server("--model", model) as server, ThreadPoolExecutor(CLIENTS) as clients:

        def send(row: Row) -> None:
            fields = {"language": row.fields.get("language", "")}
            reply = server.http.post("/v1/audio/transcriptions", data=fields, files={"file": row.audio.read_bytes()})
            reply.raise_for_status()

        return timed(lambda: list(clients.map(send, rows)))[0]


if __name__ == "__main__":
    run(throughput, prepare, rows)
