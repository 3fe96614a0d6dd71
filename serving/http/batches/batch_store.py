"""Batches in the database. Each step of a batch's life is one transaction, so a crash leaves it before or after."""

import json
import os
import shutil
import sqlite3
from collections.abc import Iterable
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from asr.utils import remove_file
from serving.http.batches import lines, state
from serving.http.batches.callback_store import Callback
from serving.http.batches.file_store import FileStore
from serving.http.batches.lines import InputLine
from serving.http.batches.schemas import KEEP_SECONDS, Batch, Delivery, Faults, NewBatch
from serving.http.errors import ApiError
from serving.http.uploads import Upload
from serving.jobs.database import Database
from serving.jobs.runner import ITEMS_AT_ONCE

JOB_WINDOW = "999h"  # the longest, since its client has not asked for it to expire
MAX_WAITING_JOBS = 10_000
_IS_WAITING_JOB = "ended_at IS NULL AND callback_status IS NOT NULL"


class WaitingLine(NamedTuple):
    number: int
    crashes: int  # how often a server has died while it ran


class BatchStore:
    def __init__(self, database: Database, files: FileStore) -> None:
        self._database = database
        self._files = files
        self._checkpoints = database.path.parent / "checkpoints"
        with database.explaining_errors():
            self._checkpoints.mkdir(mode=0o700, exist_ok=True)

    def create(self, request: NewBatch) -> Batch:
        """Create a batch. Its lines are checked and copied now, so the input file may be deleted at once."""
        file = self._files.get(request.input_file_id, "input_file_id")
        if file.purpose != "batch":
            raise ApiError(400, f"the input file's purpose must be batch, not {file.purpose}", param="input_file_id")
        path = self._files.path(file.id)
        faults = lines.find_faults(path, request.endpoint)
        batch_id, expiry = state.ordered_id("batch_"), request.output_expires_after
        row = _new_row(batch_id, request.endpoint, file.id, request.completion_window)
        row["metadata"] = json.dumps(request.metadata)
        row["keep_output_seconds"] = expiry.seconds if expiry else state.UNTIL_DELETED
        if faults:
            row |= {"status": "failed", "errors": Faults(data=faults).model_dump_json(), "ended_at": row["created_at"]}
        with self._database.transaction() as sql:
            _insert(sql, row, () if faults else lines.numbered_lines(path))
        return self.get(batch_id)

    def create_job(self, endpoint: str, body: dict[str, Any], audio: Upload, callback: Callback) -> Batch:
        """Store one request as a batch of one line. Its audio is kept until it has run."""
        batch_id = state.ordered_id("batch_")
        with nullcontext() if audio.url else self._files.moved_in(audio.path) as path:
            body = body | {"file_url": audio.url, "file_id": path and path.name}
            content = json.dumps({"custom_id": batch_id, "method": "POST", "url": endpoint, "body": body}).encode()
            InputLine.model_validate_json(content)  # as it will be read
            row = _new_row(batch_id, endpoint, path.name if path else "", JOB_WINDOW)
            row |= {"callback_status": "pending"} | {f"callback_{name}": each for name, each in vars(callback).items()}
            with self._database.transaction() as sql:
                [[waiting]] = sql.execute(f"SELECT count(*) FROM batches WHERE {_IS_WAITING_JOB}")
                if waiting >= MAX_WAITING_JOBS:
                    message = f"the server has its limit of {MAX_WAITING_JOBS:,} jobs waiting"
                    raise ApiError(429, message, code="server_busy", headers={"Retry-After": "60"})
                if path:
                    self._files.register(sql, path, audio.name, "user_data", state.UNTIL_DELETED)
                _insert(sql, row, [(1, content)])
        return self.get(batch_id)

    def get(self, batch_id: str) -> Batch:
        if not (found := self._select("id = ?", batch_id)):
            raise ApiError(404, f"there is no batch {batch_id!r:.100}", param="batch_id", code="batch_not_found")
        return found[0]

    def page(self, after: str | None, count: int) -> list[Batch]:
        return self._select("? IS NULL OR id < ? ORDER BY id DESC LIMIT ?", after, after, count)

    def unfinished(self) -> list[Batch]:
        """Return those that are to run or to end now. Jobs take turns, as the lines of one batch do."""
        first_jobs = f"SELECT id FROM batches WHERE {_IS_WAITING_JOB} ORDER BY id LIMIT {ITEMS_AT_ONCE}"
        has_its_turn = f"callback_status IS NULL OR status != 'in_progress' OR id IN ({first_jobs})"
        return self._select(f"ended_at IS NULL AND ({has_its_turn}) ORDER BY id")

    def cancel(self, batch_id: str) -> Batch:
        self._move_on(batch_id, "cancelling")
        batch = self.get(batch_id)
        if batch.cancelling_at is None:
            message = f"the batch is {batch.status}, so it cannot be cancelled"
            raise ApiError(409, message, param="batch_id", code="batch_ended", headers={"X-Should-Retry": "false"})
        return batch

    def waiting_lines(self, batch_id: str) -> list[WaitingLine]:
        query = "SELECT number, crashes FROM lines WHERE batch_id = ? AND succeeded IS NULL ORDER BY number"
        return [WaitingLine(*row) for row in self._database.query(query, batch_id)]

    def count_crashes(self) -> None:
        """At a start, count a crash against each line that the last server left marked as running."""
        self._database.query("UPDATE lines SET crashes = crashes + 1, running = 0 WHERE running")

    def mark_all_stopped(self) -> None:
        self._database.query("UPDATE lines SET running = 0 WHERE running")

    def start_line(self, batch_id: str, number: int) -> InputLine:
        """Mark a line as running, and return it."""
        self._database.query("UPDATE lines SET running = 1 WHERE batch_id = ? AND number = ?", batch_id, number)
        return InputLine.model_validate_json(self._line_row(batch_id, number)["content"])

    def checkpoint(self, batch_id: str, number: int) -> Path:
        """Return where a long recording keeps its progress, until its line or its batch has ended."""
        return self._checkpoints / batch_id / str(number)

    def record(self, batch_id: str, number: int, succeeded: bool, output: bytes) -> None:
        """Store a line's result, unless the batch has stopped and its files are being written."""
        with self._database.transaction() as sql:
            query = """
                UPDATE batches SET completed = completed + ?, failed = failed + ?
                WHERE id = ? AND status = 'in_progress'
                    AND EXISTS (SELECT 1 FROM lines WHERE batch_id = id AND number = ? AND succeeded IS NULL)"""
            if sql.execute(query, [succeeded, not succeeded, batch_id, number]).rowcount:
                query = "UPDATE lines SET succeeded = ?, content = ?, running = 0 WHERE batch_id = ? AND number = ?"
                sql.execute(query, [succeeded, output, batch_id, number])
        remove_file(self.checkpoint(batch_id, number))

    def end(self, batch_id: str) -> None:
        """Write the results, with an error for each line that has not run."""
        self._move_on(batch_id, "finalizing")
        shutil.rmtree(self._checkpoints / batch_id, ignore_errors=True)
        batch = self.get(batch_id)
        counts = batch.request_counts
        has_run = counts.completed + counts.failed == counts.total
        ending = "cancelled" if batch.status == "cancelling" else "completed" if has_run else "expired"
        paths = {"output": self._files.new_path(), "error": self._files.new_path()}
        with ExitStack() as undo:
            for path in paths.values():
                undo.callback(remove_file, path)
            self._write_results(batch_id, ending, paths["output"], paths["error"])
            with self._database.transaction() as sql:
                [[keep_seconds]] = sql.execute("SELECT keep_output_seconds FROM batches WHERE id = ?", [batch_id])
                sql.execute(
                    "UPDATE batches SET status = ?, ended_at = ?, failed = total - completed WHERE id = ?",
                    [ending, state.now(), batch_id],
                )
                sql.execute("DELETE FROM lines WHERE batch_id = ?", [batch_id])
                if batch.callback:
                    sql.execute("UPDATE batches SET callback_due_at = ended_at WHERE id = ?", [batch_id])
                    sql.execute("UPDATE files SET expires_at = 0 WHERE id = ?", [batch.input_file_id])
                for kind, path in paths.items():
                    if not path.stat().st_size:
                        remove_file(path)
                        continue
                    self._files.register(sql, path, f"{batch_id}_{kind}.jsonl", "batch_output", keep_seconds)
                    sql.execute(f"UPDATE batches SET {kind}_file_id = ? WHERE id = ?", [path.name, batch_id])
            undo.pop_all()
        self._files.delete_expired()
        # The write-ahead log still has copies of the lines, which held audio, URLs and transcripts.
        self._database.query("PRAGMA wal_checkpoint(TRUNCATE)")

    def delete_expired(self) -> None:
        """Delete the records of old batches whose result files are gone."""
        query = """
            DELETE FROM batches WHERE ended_at <= ?
                AND NOT EXISTS (SELECT 1 FROM files WHERE files.id IN (output_file_id, error_file_id))"""
        self._database.query(query, state.now() - KEEP_SECONDS)

    def _write_results(self, batch_id: str, ending: str, output_path: Path, error_path: Path) -> None:
        numbers = self._database.query("SELECT number FROM lines WHERE batch_id = ? ORDER BY number", batch_id)
        with output_path.open("wb") as outputs, error_path.open("wb") as errors:
            for [number] in numbers:
                succeeded, content = self._line_row(batch_id, number)
                if succeeded is None:
                    content = lines.never_run(InputLine.model_validate_json(content), ending)
                (outputs if succeeded else errors).write(content + b"\n")
            for file in (outputs, errors):
                file.flush()
                os.fsync(file.fileno())

    def _line_row(self, batch_id: str, number: int) -> sqlite3.Row:
        query = "SELECT succeeded, content FROM lines WHERE batch_id = ? AND number = ?"
        return self._database.query(query, batch_id, number)[0]

    def _move_on(self, batch_id: str, status: str) -> None:
        """Change the batch's status. Of cancelling and finalizing, the first to come holds."""
        query = f"UPDATE batches SET status = ?, {status}_at = ? WHERE id = ? AND status = 'in_progress'"
        self._database.query(query, status, state.now(), batch_id)

    def _select(self, condition: str, *values: object) -> list[Batch]:
        return list(map(_batch, self._database.query(f"SELECT * FROM batches WHERE {condition}", *values)))


def _new_row(batch_id: str, endpoint: str, input_file_id: str, completion_window: str) -> dict[str, Any]:
    created_at = state.now()
    return {
        "id": batch_id,
        "endpoint": endpoint,
        "input_file_id": input_file_id,
        "completion_window": completion_window,
        "metadata": "null",
        "keep_output_seconds": KEEP_SECONDS,
        "status": "in_progress",
        "created_at": created_at,
        "expires_at": created_at + 3600 * int(completion_window.removesuffix("h")),
    }


def _insert(sql: sqlite3.Connection, row: dict[str, Any], numbered_lines: Iterable[tuple[int, bytes]]) -> None:
    sql.execute(f"INSERT INTO batches ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)
    added = sql.executemany(
        "INSERT INTO lines (batch_id, number, content) VALUES (?, ?, ?)",
        ((row["id"], number, content) for number, content in numbered_lines),
    )
    sql.execute("UPDATE batches SET total = ? WHERE id = ?", [added.rowcount, row["id"]])


def _batch(row: sqlite3.Row) -> Batch:
    derived = {
        "request_counts": dict(row),
        "metadata": json.loads(row["metadata"]),
        "errors": json.loads(row["errors"] or "null"),
        "in_progress_at": None if row["errors"] else row["created_at"],
    }
    if row["callback_status"]:
        derived["callback"] = {name: row[f"callback_{name}"] for name in Delivery.model_fields}
    ended = {f"{row['status']}_at": row["ended_at"]} if row["ended_at"] else {}
    return Batch.model_validate(dict(row) | derived | ended)
