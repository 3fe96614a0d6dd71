"""The callbacks that jobs still owe, in the database."""

import time
from dataclasses import dataclass

from serving.jobs.database import Database

MAX_ATTEMPTS = 36  # a little over a day of them. Time during which the server is down uses up none
MAX_WAIT_SECONDS = 3600


@dataclass(frozen=True)
class Callback:
    url: str
    host: str  # with its port
    method: str


@dataclass(frozen=True)
class DueCallback(Callback):
    batch_id: str
    endpoint: str
    file_id: str  # of the job's one line of output
    attempts: int


class CallbackStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def due(self, for_each_host: int) -> list[DueCallback]:
        """Return each host's first few, the oldest first."""
        hosts = self._database.query("SELECT DISTINCT callback_host FROM batches WHERE callback_status = 'pending'")
        query = """
            SELECT callback_url, callback_host, callback_method, id, endpoint,
                coalesce(output_file_id, error_file_id), callback_attempts
            FROM batches WHERE callback_status = 'pending' AND callback_host = ? AND callback_due_at <= ?
            ORDER BY callback_due_at LIMIT ?"""
        now = time.time()
        return [DueCallback(*row) for [host] in hosts for row in self._database.query(query, host, now, for_each_host)]

    def record(self, callback: DueCallback, error: str | None, may_retry: bool = True) -> str:
        """Store how an attempt ended, and return the callback's status. The wait doubles with each failure."""
        attempts = callback.attempts + 1
        status = "delivered" if error is None else "pending" if may_retry and attempts < MAX_ATTEMPTS else "failed"
        query = """
            UPDATE batches SET callback_status = ?, callback_url = ?, callback_attempts = ?, callback_error = ?,
                callback_due_at = ? WHERE id = ?"""
        url = callback.url if status == "pending" else None
        due_at = time.time() + min(2**callback.attempts, MAX_WAIT_SECONDS)
        self._database.query(query, status, url, attempts, error, due_at, callback.batch_id)
        if url is None:
            self._database.query("PRAGMA wal_checkpoint(TRUNCATE)")  # the write-ahead log still has it
        return status
