"""The job database under --data-dir. It is a stored format: a change to the tables is a new entry of MIGRATIONS."""

import itertools
import secrets
import time
from pathlib import Path

from serving.jobs.database import Database

UNTIL_DELETED = 0  # as the seconds that a file is kept for

_FIRST_TABLES = """
CREATE TABLE files (
    id TEXT PRIMARY KEY,  -- also its name in the folder files/
    filename TEXT NOT NULL,
    purpose TEXT NOT NULL,
    bytes INTEGER NOT NULL,
    created_at INTEGER NOT NULL,  -- every time is in Unix seconds
    expires_at INTEGER NOT NULL
);
CREATE INDEX files_by_expiry ON files (expires_at);
CREATE TABLE batches (
    id TEXT PRIMARY KEY,
    endpoint TEXT NOT NULL,
    input_file_id TEXT NOT NULL,
    completion_window TEXT NOT NULL,
    metadata TEXT NOT NULL,  -- JSON
    keep_output_seconds INTEGER NOT NULL,
    status TEXT NOT NULL,
    total INTEGER NOT NULL DEFAULT 0,
    completed INTEGER NOT NULL DEFAULT 0,
    failed INTEGER NOT NULL DEFAULT 0,
    errors TEXT,  -- JSON: why the input file was refused
    output_file_id TEXT,
    error_file_id TEXT,
    created_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    finalizing_at INTEGER,
    cancelling_at INTEGER,
    ended_at INTEGER
);
CREATE TABLE lines (  -- of the batches that have not ended
    batch_id TEXT NOT NULL REFERENCES batches,
    number INTEGER NOT NULL,  -- in the input file, from 1
    succeeded INTEGER,  -- null until it has run
    content BLOB NOT NULL,  -- JSON: the input line, and once it has run, the output line
    PRIMARY KEY (batch_id, number)
)
"""
_LASTING_FILES_AND_CRASH_COUNTS = """
ALTER TABLE files RENAME TO old_files;
CREATE TABLE files (
    id TEXT PRIMARY KEY,
    filename TEXT NOT NULL,
    purpose TEXT NOT NULL,
    bytes INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER  -- null for a file that is kept until it is deleted
);
INSERT INTO files SELECT * FROM old_files;
DROP TABLE old_files;
CREATE INDEX files_by_expiry ON files (expires_at);
ALTER TABLE lines ADD COLUMN running INTEGER NOT NULL DEFAULT 0;
ALTER TABLE lines ADD COLUMN crashes INTEGER NOT NULL DEFAULT 0
"""
_CALLBACKS = """
ALTER TABLE batches ADD COLUMN callback_status TEXT;  -- null for a batch that has no callback
ALTER TABLE batches ADD COLUMN callback_url TEXT;  -- while it is pending, since it may hold a password
ALTER TABLE batches ADD COLUMN callback_host TEXT;
ALTER TABLE batches ADD COLUMN callback_method TEXT;
ALTER TABLE batches ADD COLUMN callback_attempts INTEGER NOT NULL DEFAULT 0;
ALTER TABLE batches ADD COLUMN callback_due_at REAL;  -- null until the job has ended
ALTER TABLE batches ADD COLUMN callback_error TEXT;
CREATE INDEX batches_by_end ON batches (ended_at, id);
CREATE INDEX pending_callbacks ON batches (callback_host, callback_due_at) WHERE callback_status = 'pending'
"""
MIGRATIONS = (_FIRST_TABLES, _LASTING_FILES_AND_CRASH_COUNTS, _CALLBACKS)


def open_state(data_dir: Path) -> Database:
    return Database(data_dir / "jobs.sqlite", MIGRATIONS, sync_every_commit=True, private=True)


_id_count = itertools.count()


def now() -> int:
    return int(time.time())


def ordered_id(prefix: str) -> str:
    """Return an id that sorts by age, so that a list can go on `after` one that has been deleted meanwhile."""
    # The count orders ids within one tick of the clock, which on Windows can last 16 ms.
    return f"{prefix}{time.time_ns():016x}{next(_id_count) % 2**16:04x}{secrets.token_hex(6)}"
