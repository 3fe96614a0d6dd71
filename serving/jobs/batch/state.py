"""What is finished in an output folder, and which of this run's rows are left. It is all on disk, not in memory."""

import json
import pickle
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import asr
from asr.utils import split_known_speaker
from serving.jobs.batch import results, storage
from serving.jobs.batch.engine_record import EngineRecord, digest, helpers_used
from serving.jobs.batch.inputs import BatchItem
from serving.jobs.database import Database
from serving.options import changes_to, for_row

_SCHEMA = """
CREATE TABLE finished (
    transcript TEXT PRIMARY KEY,  -- its path inside the output folder
    inputs TEXT NOT NULL,         -- a digest of the audio's name and stamp, and the options
    engine TEXT NOT NULL,         -- a digest of the model's revision and the settings that change text
    result TEXT NOT NULL          -- JSON: the line of results.jsonl, less the manifest's columns
)
"""
# From here on, engine is JSON, as EngineRecord writes it. The new columns are null until a row is met again.
_VERSION_2 = """
ALTER TABLE finished ADD COLUMN request TEXT;  -- a digest of the options alone
ALTER TABLE finished ADD COLUMN audio TEXT;    -- JSON, as is the next: the rest of the line
ALTER TABLE finished ADD COLUMN columns TEXT
"""
_THIS_RUN = """
CREATE TEMP TABLE rows (
    transcript TEXT NOT NULL,
    variant TEXT NOT NULL,  -- tells apart the rows that would have the same transcript's name
    inputs TEXT,            -- null if the audio cannot be reached
    earlier_inputs TEXT,    -- as 0.2.0 saw them, to which some of the columns were no options
    request TEXT NOT NULL,
    audio TEXT NOT NULL,
    columns TEXT NOT NULL,
    helpers TEXT NOT NULL,  -- the settings of the helper models that it uses
    size_bytes INTEGER NOT NULL,
    item BLOB NOT NULL,
    state TEXT NOT NULL DEFAULT 'missing',  -- or changed, finished, failed
    failure TEXT
)
"""
# Of `finished`: a result whose recording is not in this run.
_HAS_LEFT = "finished.audio NOT IN (SELECT audio FROM rows) AND transcript NOT IN (SELECT transcript FROM rows)"
TO_DO = ("missing", "changed")  # the states of the rows whose transcripts are still to be made
_EARLIER_DEFAULT_MODELS = ("small", "turbo")
_NEW_OPTIONS = {"to_language", "verbatim"}
_ROWS_A_PAGE = 256
_DEFAULTS = asdict(asr.Options())


class Tally(NamedTuple):
    rows: Counter[str]  # by state
    bytes_left: int
    rows_with_warnings: int


class BatchState:
    def __init__(self, path: Path) -> None:
        self.database = Database(path, [_SCHEMA, _VERSION_2], sync_every_commit=False)

    def enter(self, items: Iterable[BatchItem], options: asr.Options, formats_time_words: bool) -> None:
        """Take in this run's rows, and give each its transcript's name."""
        with self.database.transaction() as sql:
            sql.execute("DROP TABLE IF EXISTS temp.rows")
            sql.execute(_THIS_RUN)
            sql.executemany(
                "INSERT INTO rows"
                " (transcript, variant, inputs, earlier_inputs, request, audio, columns, helpers, size_bytes, item)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (_row(item, options, formats_time_words) for item in items),
            )
            # Names are compared in one letter case, as some file systems do.
            sql.create_function("fold", 1, str.casefold, deterministic=True)
            sql.execute("""
                UPDATE rows SET transcript = substr(transcript, 1, length(transcript) - 4) || variant || '.json'
                WHERE fold(transcript) IN (
                    SELECT fold(transcript) FROM rows GROUP BY 1 HAVING min(variant) <> max(variant)
                )""")
            sql.execute("CREATE INDEX temp.rows_by_transcript ON rows (transcript)")
            sql.execute("CREATE INDEX temp.rows_by_audio ON rows (audio)")

    def has_results(self) -> bool:
        return bool(self.database.query("SELECT 1 FROM finished LIMIT 1"))

    def earlier_default_model(self) -> str | None:
        """Return the model of a batch that began when the default was a Whisper."""
        results = [json.loads(result) for (result,) in self.database.query("SELECT result FROM finished LIMIT 1")]
        return next((each["model"] for each in results if each.get("model") in _EARLIER_DEFAULT_MODELS), None)

    def recall_rows(self, lines: Iterable[dict[str, Any]]) -> None:
        """Complete the results of version 1, which kept a row's audio and columns only in results.jsonl."""
        with self.database.transaction() as sql:
            if sql.execute("SELECT 1 FROM finished WHERE audio IS NULL").fetchone():
                sql.executemany(
                    "UPDATE finished SET audio = ?, columns = ? WHERE transcript = ? AND audio IS NULL",
                    (
                        (json.dumps(line["audio"]), json.dumps(results.columns_in(line)), line["transcript"])
                        for line in lines
                    ),
                )

    def compare(self, model: asr.ModelInfo, settings: asr.Settings, is_saved: Callable[[str], bool]) -> None:
        """Find the rows that an earlier run finished with the same audio, options and model.

        A result outlives its audio and its row, until its transcript is deleted.
        """
        engine = EngineRecord(model, settings)
        with self.database.transaction() as sql:
            sql.create_function("is_saved", 1, is_saved)
            sql.create_function("engine_for", 1, engine.describe)
            sql.create_function("is_same_engine", 2, engine.would_repeat)
            sql.execute("""
                UPDATE rows SET state = CASE
                    WHEN NOT is_same_engine(engine, helpers) THEN 'changed'
                    WHEN rows.inputs <> finished.inputs
                        AND (rows.earlier_inputs, rows.columns) IS NOT (finished.inputs, finished.columns)
                        THEN 'changed'
                    WHEN rows.inputs IS NULL AND (
                        finished.inputs = ''  -- it never had a stamp, so it may have changed
                        OR rows.audio IS NOT finished.audio OR rows.request <> finished.request
                    ) THEN 'changed'
                    WHEN is_saved(rows.transcript) THEN 'finished'
                    ELSE 'missing' END
                FROM finished WHERE finished.transcript = rows.transcript""")
            sql.execute("""
                UPDATE finished SET
                    engine = iif(finished.request IS NULL, engine_for(helpers), engine),
                    request = rows.request, audio = rows.audio, columns = rows.columns
                FROM rows WHERE finished.transcript = rows.transcript AND state = 'finished'
                    AND (finished.request IS NULL OR finished.columns <> rows.columns)""")
            sql.execute(f"DELETE FROM finished WHERE {_HAS_LEFT} AND NOT is_saved(transcript)")

    def count_kept(self) -> int:
        """Return how many results have outlived their audio or their row."""
        query = f"""
            SELECT (
                SELECT count(*) FROM rows JOIN finished USING (transcript)
                WHERE state = 'finished' AND rows.inputs IS NULL AND finished.inputs <> ''
            ) + (SELECT count(*) FROM finished WHERE {_HAS_LEFT})"""
        return self.database.query(query)[0][0]

    def left_results(self) -> list[str]:
        """Return the transcripts whose recordings are not among this run's rows."""
        return [
            transcript for (transcript,) in self.database.query(f"SELECT transcript FROM finished WHERE {_HAS_LEFT}")
        ]

    def earlier_name(self, item: BatchItem, options: asr.Options, transcript_path: str) -> str | None:
        """Return the audio of an earlier result, if that differs from what the item would get in its name alone."""
        query = """
            SELECT finished.audio, finished.inputs FROM finished, rows
            WHERE finished.transcript = ? AND rows.transcript = ? AND is_same_engine(engine, helpers)"""
        for audio, inputs in self.database.query(query, transcript_path, item.transcript_path):
            if inputs == _row(replace(item, audio=json.loads(audio)), options, False)[2]:
                return json.loads(audio)
        return None

    def tally(self) -> Tally:
        groups = self.database.query("SELECT state, count(*), sum(size_bytes) FROM rows GROUP BY state")
        bytes_left = sum(size for state, _, size in groups if state in TO_DO)
        query = """
            SELECT count(*) FROM rows JOIN finished USING (transcript)
            WHERE state = 'finished' AND result LIKE '%"warnings": [{%'"""
        [[rows_with_warnings]] = self.database.query(query)
        return Tally(Counter({state: count for state, count, _ in groups}), bytes_left, rows_with_warnings)

    def distinct_rows(self, *states: str) -> Iterator[BatchItem]:
        """Yield an item for each transcript in one of these states, or in any, however many rows share it."""
        is_wanted = f"state IN ({', '.join(map(repr, states))})" if states else "TRUE"
        query = f"""
            SELECT rowid, transcript, item FROM rows
            WHERE rowid > ? AND {is_wanted}
                AND rowid = (SELECT min(rowid) FROM rows AS same WHERE same.transcript = rows.transcript)
            ORDER BY rowid LIMIT ?"""
        return map(_item, self._pages(query))

    def rows_done_before(self) -> Iterator[BatchItem]:
        """Yield the rows whose transcript's name an earlier run has used."""
        query = """
            SELECT rows.rowid, transcript, item FROM rows JOIN finished USING (transcript)
            WHERE rows.rowid > ? ORDER BY rows.rowid LIMIT ?"""
        return map(_item, self._pages(query))

    def earlier_result(self, item: BatchItem) -> dict[str, Any] | None:
        rows = self.database.query("SELECT result FROM finished WHERE transcript = ?", item.transcript_path)
        return json.loads(rows[0]["result"]) if rows else None

    def lines(self) -> Iterator[bytes]:
        """Yield the lines of the rows that have ended, in the input's order, and then of those that have left it."""
        query = """
            SELECT rows.rowid, rows.audio, coalesce(failure, result) AS result, rows.columns
            FROM rows LEFT JOIN finished USING (transcript)
            WHERE rows.rowid > ? AND state IN ('finished', 'failed') ORDER BY rows.rowid LIMIT ?"""
        yield from map(_line, self._pages(query))
        query = f"SELECT rowid, audio, result, columns FROM finished WHERE rowid > ? AND {_HAS_LEFT} ORDER BY 1 LIMIT ?"
        yield from map(_line, self._pages(query))

    def forget(self, item: BatchItem) -> None:
        self.database.query("DELETE FROM finished WHERE transcript = ?", item.transcript_path)

    def finish(self, item: BatchItem, result: dict[str, Any]) -> list[bytes]:
        """Mark an item as finished, and return the lines of its rows."""
        with self.database.transaction() as sql:
            sql.execute(
                "INSERT INTO finished SELECT transcript, coalesce(inputs, ''), engine_for(helpers), ?,"
                " request, audio, columns FROM rows WHERE transcript = ? LIMIT 1",
                [json.dumps(result), item.transcript_path],
            )
            sql.execute("UPDATE rows SET state = 'finished' WHERE transcript = ?", [item.transcript_path])
        return self._lines_of(item, result)

    def fail(self, item: BatchItem, result: dict[str, Any]) -> list[bytes]:
        """Mark an item as failed, for this run only. An earlier result is kept, in case its audio comes back."""
        query = "UPDATE rows SET state = 'failed', failure = ? WHERE transcript = ?"
        self.database.query(query, json.dumps(result), item.transcript_path)
        return self._lines_of(item, result)

    def _lines_of(self, item: BatchItem, result: dict[str, Any]) -> list[bytes]:
        rows = self.database.query("SELECT audio, columns FROM rows WHERE transcript = ?", item.transcript_path)
        return [results.line(json.loads(audio), result, json.loads(columns)) for audio, columns in rows]

    def _pages(self, query: str) -> Iterator[sqlite3.Row]:
        """Yield a query's rows a page at a time. No query stays open, since rows are written meanwhile."""
        last = 0
        while page := self.database.query(query, last, _ROWS_A_PAGE):
            yield from page
            last = page[-1][0]


def _row(item: BatchItem, flags: asr.Options, formats_time_words: bool) -> tuple[Any, ...]:
    options = _chosen(flags, item.options)
    earlier = _chosen(flags, {name: value for name, value in item.options.items() if name not in _NEW_OPTIONS})
    clips = _clip_stamps(options)
    with suppress(asr.OptionError):  # the row fails when it runs
        flags = for_row(flags, item.options)
    return (
        f"{item.stem}.json",
        digest(item.audio, item.options)[:12],
        digest(item.audio, item.stamp, options, *clips) if item.stamp else None,
        digest(item.audio, item.stamp, earlier, *clips) if item.options.keys() & _NEW_OPTIONS else None,
        digest(options, *clips),
        json.dumps(item.audio),
        json.dumps(item.columns),
        helpers_used(flags, formats_time_words),
        item.size_bytes,
        pickle.dumps(replace(item, columns={})),  # which no worker needs
    )


def _chosen(flags: asr.Options, own: dict[str, Any]) -> dict[str, Any]:
    """Return a row's options that are not defaults, so that an option added in a later release changes nothing."""
    return {name: value for name, value in (vars(flags) | changes_to(flags, own)).items() if value != _DEFAULTS[name]}


def _clip_stamps(options: dict[str, Any]) -> list[storage.Stamp | None]:
    """Return the stamps of the known speakers' clips, since another voice under one path changes the names."""
    if "known_speakers" not in options:
        return []
    try:
        known = asr.Options(known_speakers=options["known_speakers"]).known_speakers
    except asr.OptionError:  # the row fails when it runs
        return []
    return [storage.stamp_of(split_known_speaker(each)[1]) for each in known]


def _item(row: sqlite3.Row) -> BatchItem:
    return replace(pickle.loads(row["item"]), transcript_path=row["transcript"])


def _line(row: sqlite3.Row) -> bytes:
    return results.line(*(json.loads(row[name]) for name in ("audio", "result", "columns")))
