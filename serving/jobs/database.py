"""A SQLite file that one process holds at a time, with a list of migrations for its schema."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from asr import SaysoError
from serving.outputs.privacy import make_private


class StorageError(SaysoError):
    """A folder of job state that cannot be used: it is full, damaged, in use, or from a later release."""


class Database:
    """For any thread. The lock on the file lasts until `close`, or until the process dies."""

    def __init__(
        self, path: Path, migrations: Sequence[str], *, sync_every_commit: bool, private: bool = False
    ) -> None:
        """Open or create the file, and run the SQL scripts of `migrations` that it has not had yet.

        The first script makes version 1. Without `sync_every_commit`, a power cut may undo the last commits, but never
        damages the file. A `private` file is for its owner's account alone.
        """
        self.path = path
        self._lock = threading.RLock()
        with self.explaining_errors():
            path.parent.mkdir(parents=True, exist_ok=True)
            if private:
                path.touch(mode=0o600)  # SQLite gives new journals the mode of this file
                for suffix in ("", "-wal", "-shm", "-journal"):
                    make_private(path.with_name(path.name + suffix))
            self._connection = sqlite3.connect(path, timeout=0, check_same_thread=False)
        self._connection.row_factory = sqlite3.Row
        try:
            self._prepare(migrations, sync_every_commit)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self.explaining_errors(), self._connection:
            yield self._connection

    def query(self, statement: str, *values: object, **named: object) -> list[sqlite3.Row]:
        """Run a statement as a transaction of its own, and return its rows."""
        with self.transaction() as sql:
            return sql.execute(statement, named or values).fetchall()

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

    def _prepare(self, migrations: Sequence[str], sync_every_commit: bool) -> None:
        """Bring the file up to date. Each migration is one transaction, so a crash leaves a whole version."""
        with self.transaction() as sql:
            sql.execute("PRAGMA locking_mode = EXCLUSIVE")  # the log then needs no shared memory, which NFS lacks
            [found] = sql.execute("PRAGMA user_version").fetchone()
            if not found and sql.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise StorageError(f"{self.path} is another program's database; choose another folder")
            sql.execute("PRAGMA journal_mode = WAL")
            sql.execute(f"PRAGMA synchronous = {'FULL' if sync_every_commit else 'NORMAL'}")
            sql.execute("PRAGMA foreign_keys = ON")
            sql.execute("PRAGMA temp_store = FILE")
            sql.execute("PRAGMA secure_delete = ON")
            if found > len(migrations):
                raise StorageError(
                    f"{self.path} has version {found} and this release reads up to {len(migrations)}; upgrade Sayso"
                )
            for version, script in enumerate(migrations[found:], start=found + 1):
                sql.executescript(f"BEGIN; {script}; PRAGMA user_version = {version}; COMMIT")
