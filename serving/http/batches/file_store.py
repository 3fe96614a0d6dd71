"""Uploaded files and results. The bytes are on disk before the database lists them, and until after it has stopped."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from asr.utils import remove_file
from serving.http.batches import state
from serving.http.batches.schemas import File
from serving.http.errors import ApiError
from serving.jobs.database import Database
from serving.outputs.privacy import make_private

_UNEXPIRED = "(expires_at IS NULL OR expires_at > :now)"


class FileStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._folder = database.path.parent / "files"
        with database.transaction() as sql:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            make_private(self._folder)
            for path in self._folder.glob("file-*"):
                if not sql.execute("SELECT 1 FROM files WHERE id = ?", [path.name]).fetchone():
                    remove_file(path)  # left by a crash

    def path(self, file_id: str) -> Path:
        return self._folder / file_id

    def new_path(self) -> Path:
        """Whatever is written here and not then registered is deleted at the next start."""
        return self.path(state.ordered_id("file-"))

    def add_upload(self, upload: Path, filename: str, purpose: str, keep_seconds: int) -> File:
        with self.moved_in(upload) as path, self._database.transaction() as sql:
            return self.register(sql, path, filename, purpose, keep_seconds)

    @contextmanager
    def moved_in(self, upload: Path) -> Iterator[Path]:
        """Yield an upload's lasting path, to be registered. After an error, the file is deleted."""
        path = self.new_path()
        try:
            shutil.move(upload, path)
            with path.open("r+b") as file:
                os.fsync(file.fileno())
            yield path
        except BaseException:
            remove_file(path)
            raise

    def register(self, sql: sqlite3.Connection, path: Path, filename: str, purpose: str, keep_seconds: int) -> File:
        created_at = state.now()
        expires_at = None if keep_seconds == state.UNTIL_DELETED else created_at + keep_seconds
        values = path.name, filename, purpose, path.stat().st_size, created_at, expires_at
        sql.execute("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?)", values)
        return File(**sql.execute("SELECT * FROM files WHERE id = ?", [path.name]).fetchone())

    def get(self, file_id: str, param: str = "file_id") -> File:
        query = f"SELECT * FROM files WHERE id = :id AND {_UNEXPIRED}"
        if not (rows := file_id.isascii() and self._database.query(query, id=file_id, now=state.now())):
            raise ApiError(404, f"there is no file {file_id!r:.100}", param=param, code="file_not_found")
        return File(**rows[0])

    def page(self, after: str | None, count: int, newest_first: bool, purpose: str | None) -> list[File]:
        beyond, order = ("<", "DESC") if newest_first else (">", "ASC")
        query = f"""
            SELECT * FROM files
            WHERE {_UNEXPIRED} AND (:after IS NULL OR id {beyond} :after) AND purpose = coalesce(:purpose, purpose)
            ORDER BY id {order} LIMIT :count"""
        rows = self._database.query(query, now=state.now(), after=after, purpose=purpose, count=count)
        return [File(**row) for row in rows]

    def delete(self, file_id: str) -> None:
        self._database.query("DELETE FROM files WHERE id = ?", file_id)
        remove_file(self.path(file_id))

    def delete_expired(self) -> None:
        for [file_id] in self._database.query("SELECT id FROM files WHERE expires_at <= ?", state.now()):
            self.delete(file_id)
