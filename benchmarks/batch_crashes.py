"""Kill a batch again and again, and check that every row ends with one whole result and that none was made twice.

python -m benchmarks.batch_crashes command|server|ray MANIFEST
"""

import json
import random
import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from asr import read_transcript
from benchmarks.harness import run
from serving.manifest import read_manifest
from tests.servers import Server, wait_for
from tests.serving.cluster.clusters import local_cluster
from tests.serving.jobs import batches, clients
from tests.serving.jobs.batches import count_lines, results, write_manifest

STARTING_SECONDS = 4  # every fifth kill of the command falls within this time of its start


def command(manifest: Path, model: str = "tiny", kills: int = 20, rows: int = 400, seed: int = 0) -> None:
    chance = random.Random(seed)
    with tempfile.TemporaryDirectory() as folder:
        source, output = write_manifest(Path(folder, "list.jsonl"), _rows(manifest, rows)), Path(folder, "output")
        finished: dict[str, int] = {}
        for kill, moment in enumerate(_moments(chance, rows, kills)):
            with batches.start(source, output, model=model) as process:
                if kill % 5 == 0:
                    time.sleep(chance.uniform(0, STARTING_SECONDS))
                else:
                    next(line for line in process.stderr if " to do: " in line)
                    wait_for(lambda moment=moment: count_lines(output) >= moment, 600)
                    time.sleep(chance.uniform(0, 0.2))
                assert process.poll() is None, "the job ended before the kill; give it more rows"
                process.kill()
            earlier, finished = finished, batches.written_at(output)
            assert earlier.items() <= finished.items()
            print(f"kill {kill + 1}: {len(finished)} finished", flush=True)
        with batches.start(source, output, model=model, stderr=None) as process:
            assert process.wait() == 0
        lines = results(output)
        assert [line["id"] for line in lines] == list(range(rows))
        assert all(read_transcript(output / line["transcript"]).text == line["text"] for line in lines)
        assert finished.items() <= batches.written_at(output).items()
    print(f"{rows} rows, each with one whole result; none of the {len(finished)} finished before a kill was redone")


def server(manifest: Path, model: str = "tiny", kills: int = 20, rows: int = 400, seed: int = 0) -> None:
    chance = random.Random(seed)
    with tempfile.TemporaryDirectory() as folder:
        flags = ("--model", model, "--data-dir", data_dir := Path(folder, "data"))
        with Server(*flags) as running:
            client, bodies = running.openai(), _rows(manifest, rows)
            paths = {body["audio"] for body in bodies}
            ids = {path: client.files.create(file=Path(path), purpose="user_data").id for path in paths}
            named = {str(body.pop("id")): body for body in bodies}
            for body in bodies:
                body["file_id"] = ids[body.pop("audio")]
            batch = clients.submit(client, clients.input_file(named))
        finished: set[bytes] = set()
        for kill, moment in enumerate(_moments(chance, rows, kills)):
            with Server(*flags) as running:
                retrieve = running.openai().batches.retrieve
                wait_for(lambda at=moment, get=retrieve: get(batch.id).request_counts.completed >= at, 600)
                time.sleep(chance.uniform(0, 0.2))
                running.process.kill()
            earlier, finished = finished, _finished_lines(data_dir)
            assert earlier <= finished, "a result was lost, or the batch ended early"
            print(f"kill {kill + 1}: {len(finished)} finished", flush=True)
        with Server(*flags) as running:
            client = running.openai()
            lines = client.files.content(clients.ended(client, batch).output_file_id).content.splitlines()
    assert [json.loads(line)["custom_id"] for line in lines] == list(named)
    assert finished <= set(lines)  # each has a random id, so one that was made again would differ
    print(f"{rows} lines, each with one whole result; none of the {len(finished)} finished before a kill was redone")


def ray(manifest: Path, model: str = "tiny", rows: int = 200) -> None:
    """One of two worker nodes is killed whole, and does not come back."""
    with tempfile.TemporaryDirectory() as folder:
        source = write_manifest(Path(folder, "list.jsonl"), _rows(manifest, rows))
        local, remote = Path(folder, "local"), Path(folder, "remote")
        with batches.start(source, local, model=model, stderr=None) as process:
            assert process.wait() == 0
        with local_cluster() as cluster:
            process = batches.start(source, remote, "--ray", cluster.address, model=model, stderr=None)
            try:
                wait_for(lambda: count_lines(remote) >= rows // 5, 600)
                cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
                print(f"a node was killed with {count_lines(remote)} finished", flush=True)
                assert process.wait(600) == 0
            finally:
                process.kill()
        pairs = list(zip(results(local), results(remote), strict=True))
        same_lines = sum(first == second for first, second in pairs)
        same_segments = sum(_segments(local, first) == _segments(remote, second) for first, second in pairs)
    print(f"Of {rows}, as in a local run: {same_lines} lines, and {same_segments} transcripts' tokens and times")


def _segments(output: Path, line: dict) -> list[tuple]:
    return [(each.start, each.end, each.tokens) for each in read_transcript(output / line["transcript"]).segments]


def _rows(manifest: Path, count: int) -> list[dict]:
    """The manifest's recordings in turn, each time from a slightly later start, so that no two rows are the same."""
    paths = [str(row.audio.resolve()) for row in read_manifest(manifest)]
    return [
        {"id": index, "audio": paths[index % len(paths)], "start": index // len(paths) / 100} for index in range(count)
    ]


def _moments(chance: random.Random, rows: int, kills: int) -> list[int]:
    """In finished rows. The last part is left free, since files end many at a time."""
    return sorted(chance.sample(range(1, rows * 3 // 4), kills))


def _finished_lines(data_dir: Path) -> set[bytes]:
    """Read from a copy, so that it is the server that recovers the database."""
    with tempfile.TemporaryDirectory() as copy:
        for path in data_dir.glob("jobs.sqlite*"):
            shutil.copy(path, copy)
        with closing(sqlite3.connect(Path(copy, "jobs.sqlite"))) as sql:
            return {content for [content] in sql.execute("SELECT content FROM lines WHERE succeeded")}


if __name__ == "__main__":
    run(command, server, ray)
