"""The job database under --data-dir. It is a stored format: a change to the tables needs a version and a migration."""

import secrets
import time
from pathlib import Path

from serving.jobs.database import Database

VERSION = 1
_SCHEMA = """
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


def open_state(data_dir: Path) -> Database:
    return Database(data_dir / "jobs.sqlite", _SCHEMA, VERSION, sync_every_commit=True)


def now() -> int:
    return int(time.time())


def ordered_id(prefix: str) -> str:
    """Ids sort by age, so that a list can go on `after` one that has been deleted meanwhile."""
    return f"{prefix}{time.time_ns():016x}{secrets.token_hex(8)}"
