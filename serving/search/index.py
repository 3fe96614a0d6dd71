"""The times and embeddings of a folder's passages, in one private SQLite file beside the transcripts.

It holds no text, so what is deleted from the folder is gone.
"""

import heapq
import logging
import os
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import xxhash

from serving.outputs.privacy import make_private
from serving.outputs.transcript_files import json_files
from serving.search.passages import Passage, cut_passages, read_segments

if TYPE_CHECKING:
    from asr import TextModel

log = logging.getLogger("sayso")

FILE_NAME = ".sayso-search.sqlite"
VERSION = 2  # of the tables, and of how transcripts are cut into passages
BUSY_SECONDS = 60
EMBEDDED_AT_ONCE = 256
SCANNED_AT_ONCE = 4096

_SCHEMA = (
    "CREATE TABLE embedder (identity TEXT NOT NULL)",
    # `path` is relative to the folder. It is bytes, since a file's name need not be UTF-8.
    # `stamp` is the file's size and times when it was last read, and `digest` is of its passages.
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


class UnusableIndexError(Exception):
    """The file is there, and only replacing it will help."""


class Index:
    """Several processes may use one file at once. With no path, it is kept in memory."""

    def __init__(self, path: Path | None, embedder: "TextModel") -> None:
        self._embedder = embedder
        if path:
            path.touch(0o600)
            make_private(path)
        self._sql = sqlite3.connect(path or ":memory:", timeout=BUSY_SECONDS)
        try:
            self._sql.execute("PRAGMA secure_delete = ON")
            if not self._version():
                self._create()
            if self._version() == 1:
                self._sql.executescript(_FROM_VERSION_1)
            if (version := self._version()) != VERSION:
                raise UnusableIndexError(f"it has version {version}, and this release uses {VERSION}")
            if self._sql.execute("SELECT identity FROM embedder").fetchone() != (embedder.revision,):
                raise UnusableIndexError("it was made with another embedder")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._sql.close()

    def update(self, folder: Path) -> None:
        """Follow the folder. A file is read only if its stamp has changed, and embedded only if its passages have."""
        stamps = {os.fsencode(file.relative_to(folder).as_posix()): _stamp_of(file) for file in json_files(folder)}
        known = {path: (stamp, digest) for path, stamp, digest in self._sql.execute("SELECT * FROM files")}
        gone = [[path] for path in known.keys() - stamps.keys()]
        with self._sql:
            self._sql.executemany("DELETE FROM passages WHERE path = ?", gone)
            self._sql.executemany("DELETE FROM files WHERE path = ?", gone)
        for path, stamp in stamps.items():
            known_stamp, known_digest = known.get(path, (None, None))
            if stamp == known_stamp:
                continue
            passages = list(cut_passages(read_segments(folder / os.fsdecode(path))))
            digest = xxhash.xxh3_128_hexdigest(ascii(passages).encode())
            with self._sql:  # all of a file or none, so an update that is interrupted goes on from the next file
                if digest != known_digest:
                    self._replace_passages(path, passages)
                self._sql.execute("REPLACE INTO files VALUES (?, ?, ?)", [path, stamp, digest])

    def nearest(self, query: str, count: int) -> list[tuple[str, float, float]]:
        """Return passages' files, starts and ends, nearest first. Every passage is compared, a block at a time."""
        [vector] = self._embed([query], "query")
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

    def _replace_passages(self, path: bytes, passages: Sequence[Passage]) -> None:
        """Embed first: the transaction begins with the first write, and keeps other processes waiting."""
        if passages:
            log.info("Indexing %s", os.fsdecode(path))
        vectors = self._embed([passage.text for passage in passages], "document")
        rows = [
            (path, each.start, each.end, vector.astype("<f2").tobytes())
            for each, vector in zip(passages, vectors, strict=True)
        ]
        self._sql.execute("DELETE FROM passages WHERE path = ?", [path])
        self._sql.executemany("INSERT INTO passages VALUES (?, ?, ?, ?)", rows)

    def _embed(self, texts: Sequence[str], input_type: str) -> Iterator[np.ndarray]:
        """Yield the texts' embeddings, each of length 1, so that a product is a cosine."""
        for start in range(0, len(texts), EMBEDDED_AT_ONCE):
            block = self._embedder.embed(texts[start : start + EMBEDDED_AT_ONCE], input_type=input_type, truncate="end")
            yield from block / np.linalg.norm(block, axis=1, keepdims=True)

    def _version(self) -> int:
        return self._sql.execute("PRAGMA user_version").fetchone()[0]

    def _create(self) -> None:
        with self._sql:
            self._sql.execute("BEGIN IMMEDIATE")
            if not self._version():  # another process may have got there first
                for statement in _SCHEMA:
                    self._sql.execute(statement)
                self._sql.execute("INSERT INTO embedder VALUES (?)", [self._embedder.revision])
                self._sql.execute(f"PRAGMA user_version = {VERSION}")


def _stamp_of(file: Path) -> str:
    stat = file.stat()
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"  # copying tools put the modification time back
