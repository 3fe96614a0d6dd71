"""A search: update the index, take the passages nearest to the query, and rerank them."""

import logging
import math
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from asr import InputError
from serving.outputs.transcript_files import json_files, recordings_of
from serving.search.index import FILE_NAME, Index, UnusableIndexError
from serving.search.mentions import find_mentions, time_of_keyword
from serving.search.passages import Passage, cut_passages, read_segments

if TYPE_CHECKING:
    from asr import TextModel

log = logging.getLogger("sayso")

CANDIDATES = 100
CANDIDATES_PER_HIT = 4  # passages overlap, and only the best of those that do is shown

_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class Hit(NamedTuple):
    file: Path
    start: float
    end: float
    score: float | None  # the reranker's
    text: str
    recording: str = ""
    at: float = 0.0  # when the words that were looked for are said
    is_match: bool = True  # or else it is only the least bad


def every_mention(phrase: str, folder: Path) -> list[Hit]:
    """Return each mention of the phrase, in order of file and time. It needs no model and no index."""
    hits = []
    for file in json_files(folder):
        for at, segments in find_mentions(phrase, read_segments(file)):
            text = " ".join("".join(segment.text for segment in segments).split())
            hits.append(Hit(file, segments[0].start, segments[-1].end, None, text, at=at))
    return _with_recordings(hits)


def best_passages(
    query: str, folder: Path, embedder: "TextModel", reranker: "TextModel", top: int, min_score: float = -math.inf
) -> list[Hit]:
    """Return the passages that answer the question, the best first. One that has its very words always matches."""
    candidates = _candidates(query, folder, embedder, max(CANDIDATES, CANDIDATES_PER_HIT * top))
    if not candidates:
        raise InputError(f"no JSON transcript in {folder} has any text")
    scores = reranker.score(query, [passage.text for _, passage in candidates], truncate="end").tolist()
    ranked = [
        Hit(folder / name, passage.start, passage.end, score, passage.text, is_match=score >= min_score)
        for score, (name, passage) in sorted(zip(scores, candidates, strict=True), key=lambda pair: -pair[0])
    ]
    hits: list[Hit] = []
    for hit in ranked:
        if not any(hit.file == better.file and hit.start < better.end and better.start < hit.end for better in hits):
            hits.append(hit)
    return _with_recordings([_timed(hit, query) for hit in hits[:top]])


def _timed(hit: Hit, query: str) -> Hit:
    segments = read_segments(hit.file)
    for mention in find_mentions(query, segments):
        if hit.start <= mention.at < hit.end:
            return hit._replace(at=mention.at, is_match=True)
    return hit._replace(at=time_of_keyword(query, segments, hit.start, hit.end))


def _with_recordings(hits: list[Hit]) -> list[Hit]:
    recordings = recordings_of(hit.file for hit in hits)
    return [hit._replace(recording=recordings[hit.file]) for hit in hits]


def _candidates(query: str, folder: Path, embedder: "TextModel", count: int) -> list[tuple[str, Passage]]:
    """Return the nearest passages. The index can be made again, so no fault of its own stops a search."""

    def look_in(path: Path | None) -> list[tuple[str, Passage]]:
        with closing(Index(path, embedder)) as index:
            index.update(folder)
            nearest = index.nearest(query, count)
        return [
            (name, passage)
            for name in dict.fromkeys(name for name, _, _ in nearest)
            for passage in cut_passages(read_segments(folder / name))
            if (name, passage.start, passage.end) in nearest
        ]

    path = folder / FILE_NAME
    try:
        try:
            return look_in(path)
        except (UnusableIndexError, sqlite3.DatabaseError) as error:
            if isinstance(error, sqlite3.DatabaseError) and _code(error) not in _DAMAGED:
                raise
            log.info("Rebuilding the index: %s", error)
        path.unlink(missing_ok=True)
        return look_in(path)
    except (OSError, sqlite3.DatabaseError) as error:
        log.warning("warning: cannot keep the index in %s (%s), so it is made for this search alone", path, error)
        return look_in(None)


def _code(error: sqlite3.DatabaseError) -> int:
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF  # the rest gives the details
