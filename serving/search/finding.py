"""A search: update the index, take the passages nearest to the query, and rerank them."""

import logging
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from asr import InputError
from serving.search.index import FILE_NAME, Index, UnusableIndexError
from serving.search.passages import Passage
from serving.search.updating import embed, read_passages, update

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
    score: float  # the reranker's
    text: str


def search(query: str, folder: Path, embedder: "TextModel", reranker: "TextModel", top: int) -> list[Hit]:
    """Return the passages that answer the question, the best first."""
    candidates = _candidates(query, folder, embedder, max(CANDIDATES, CANDIDATES_PER_HIT * top))
    if not candidates:
        raise InputError(f"no JSON transcript in {folder} has any text")
    scores = reranker.score(query, [passage.text for _, passage in candidates], truncate="end").tolist()
    ranked = [
        Hit(folder / name, passage.start, passage.end, score, passage.text)
        for (name, passage), score in zip(candidates, scores, strict=True)
    ]
    hits: list[Hit] = []
    for hit in sorted(ranked, key=lambda hit: -hit.score):
        if not any(hit.file == better.file and hit.start < better.end and better.start < hit.end for better in hits):
            hits.append(hit)
    return hits[:top]


def _candidates(query: str, folder: Path, embedder: "TextModel", count: int) -> list[tuple[str, Passage]]:
    """Return the nearest passages. The index can be made again, so no fault of its own stops a search."""

    def look_in(path: Path | None) -> list[tuple[str, Passage]]:
        with closing(Index(path, embedder.revision)) as index:
            update(index, folder, embedder)
            nearest = index.nearest(embed(embedder, [query], "query")[0], count)
        return [
            (name, passage)
            for name in dict.fromkeys(name for name, _, _ in nearest)
            for passage in read_passages(folder / name)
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
