"""The times and embeddings of a folder's passages, in one private SQLite file beside the transcripts.

It holds no text, so what is deleted from the folder is gone.
"""

import heapq
import os
import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from serving.outputs.privacy import make_private
from serving.search.passages import Passage

FILE_NAME = ".sayso-search.sqlite"
VERSION = 2  # of the tables, and of how transcripts are cut into passages
BUSY_SECONDS = 60
SCANNED_AT_ONCE = 4096

_SCHEMA = (
    "CREATE TABLE embedder (identity TEXT NOT NULL)",
    # `path` is relative to the folder. It is bytes, since a file's name need not be UTF-8.
    "CREATE TABLE files (path BLOB PRIMARY KEY, stamp TEXT NOT NULL, digest TEXT NOT NULL)",
    # `vector` is little-endian float16, of length 1.
    "CREATE TABLE passages (path BLOB NOT NULL, start REAL, end REAL, vector BLOB)",
    "CREATE INDEX passages_by_path ON passages (path)",
)
_FROM_VERSION_1 = """
BEGIN IMMEDIATE;
ALTER TABLE passages RENAME TO old_passages;
CREATE TABLE passages (path BLOB NOT NULL, start REAL, end REAL, vector BLOB);
INSERT INTO passages SELECT path, start, end, vector FROM old_passages;
DROP TABLE old_passages;
CREATE INDEX passages_by_path ON passages (path);
PRAGMA user_version = 2;
COMMIT;
VACUUM
"""


class Seen(NamedTuple):
    """A file as it was when it was last read."""

    stamp: str  # its size and times
    digest: str  # of its passages


class UnusableIndexError(Exception):
    """The file is there, and only replacing it will help."""


class Index:
    """Several processes may use one file at once. With no path, it is kept in memory."""

    def __init__(self, path: Path | None, embedder_identity: str) -> None:
        if path:
            path.touch(0o600)
            make_private(path)
        self._sql = sqlite3.connect(path or ":memory:", timeout=BUSY_SECONDS)
        try:
            self._sql.execute("PRAGMA secure_delete = ON")
            if not self._version():
                self._create(embedder_identity)
            if self._version() == 1:
                self._sql.executescript(_FROM_VERSION_1)
            if (version := self._version()) != VERSION:
                raise UnusableIndexError(f"it has version {version}, and this release uses {VERSION}")
            if self._sql.execute("SELECT identity FROM embedder").fetchone() != (embedder_identity,):
                raise UnusableIndexError("it was made with another embedder")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._sql.close()

    def files(self) -> dict[str, Seen]:
        rows = self._sql.execute("SELECT path, stamp, digest FROM files")
        return {os.fsdecode(path): Seen(*seen) for path, *seen in rows}

    def store(self, name: str, seen: Seen, passages: Sequence[Passage], vectors: Iterable[np.ndarray]) -> None:
        """Store all of a file's passages or none, so an update that is interrupted goes on from the next file."""
        path = os.fsencode(name)
        rows = [
            (path, each.start, each.end, vector.astype("<f2").tobytes())
            for each, vector in zip(passages, vectors, strict=True)
        ]
        with self._sql:
            self._sql.execute("DELETE FROM passages WHERE path = ?", [path])
            self._sql.executemany("INSERT INTO passages VALUES (?, ?, ?, ?)", rows)
            self._sql.execute("REPLACE INTO files VALUES (?, ?, ?)", [path, *seen])

    def restamp(self, name: str, stamp: str) -> None:
        with self._sql:
            self._sql.execute("UPDATE files SET stamp = ? WHERE path = ?", [stamp, os.fsencode(name)])

    def forget(self, names: Iterable[str]) -> None:
        paths = [[os.fsencode(name)] for name in names]
        with self._sql:
            self._sql.executemany("DELETE FROM passages WHERE path = ?", paths)
            self._sql.executemany("DELETE FROM files WHERE path = ?", paths)

    def nearest(self, vector: np.ndarray, count: int) -> list[tuple[str, float, float]]:
        """Return passages' files, starts and ends, nearest first. Every passage is compared, a block at a time."""
        best: list[tuple[float, tuple]] = []
        cursor = self._sql.execute("SELECT path, start, end, vector FROM passages")
        while rows := cursor.fetchmany(SCANNED_AT_ONCE):
            try:
                vectors = np.frombuffer(b"".join(row[-1] for row in rows), "<f2").reshape(len(rows), len(vector))
            except (TypeError, ValueError):
                raise UnusableIndexError("its embeddings are damaged") from None
            best = heapq.nlargest(
                count, [*best, *zip((vectors.astype(np.float32) @ vector).tolist(), rows, strict=True)]
            )
        return [(os.fsdecode(path), start, end) for _, (path, start, end, _) in best]

    def _version(self) -> int:
        return self._sql.execute("PRAGMA user_version").fetchone()[0]

    def _create(self, embedder_identity: str) -> None:
        with self._sql:
            self._sql.execute("BEGIN IMMEDIATE")
            if not self._version():  # another process may have got there first
                for statement in _SCHEMA:
                    self._sql.execute(statement)
                self._sql.execute("INSERT INTO embedder VALUES (?)", [embedder_identity])
                self._sql.execute(f"PRAGMA user_version = {VERSION}")
