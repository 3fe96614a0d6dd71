"""A SQLite file that one process holds at a time, with a version on its schema."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from asr import SaysoError


class StorageError(SaysoError):
    """A folder of job state that cannot be used: it is full, damaged, in use, or from a later release."""


class Database:
    """For any thread. The lock on the file lasts until `close`, or until the process dies."""

    def __init__(self, path: Path, schema: str, version: int, *, sync_every_commit: bool) -> None:
        """Without `sync_every_commit`, a power cut may undo the last commits. It never damages the file."""
        self.path = path
        self._lock = threading.RLock()
        with self.explaining_errors():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(path, timeout=0, check_same_thread=False)
        self._connection.row_factory = sqlite3.Row
        try:
            self._prepare(schema, version, sync_every_commit)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self.explaining_errors(), self._connection:
            yield self._connection

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Around anything that writes in the database's folder."""
        folder = self.path.parent
        try:
            yield
        except OSError as error:
            raise StorageError(f"cannot write in {folder}: {error.strerror or error}") from error
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise StorageError(f"{folder} is in use by another transcribe process") from error
            raise StorageError(f"cannot use {self.path}: {error}") from error

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _prepare(self, schema: str, version: int, sync_every_commit: bool) -> None:
        with self.transaction() as sql:
            # Exclusive first: the log then needs no shared memory, which network file systems lack.
            sql.execute("PRAGMA locking_mode = EXCLUSIVE")
            sql.execute("PRAGMA journal_mode = WAL")
            sql.execute(f"PRAGMA synchronous = {'FULL' if sync_every_commit else 'NORMAL'}")
            sql.execute("PRAGMA foreign_keys = ON")
            sql.execute("PRAGMA temp_store = FILE")
            [found] = sql.execute("PRAGMA user_version").fetchone()
            if found > version:
                raise StorageError(
                    f"{self.path} has version {found} and this release reads up to {version}; upgrade Sayso"
                )
            if not found:
                sql.executescript(f"BEGIN; {schema}; PRAGMA user_version = {version}; COMMIT")
