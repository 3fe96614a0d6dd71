"""Bringing an index up to date with its folder."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import xxhash

from asr import InputError, Segment, read_transcript
from serving.outputs.transcript_files import json_files
from serving.search.index import Index, Seen
from serving.search.passages import Passage, cut_passages

if TYPE_CHECKING:
    from asr import TextModel

log = logging.getLogger("sayso")

EMBEDDED_AT_ONCE = 256


def list_files(folder: Path) -> dict[str, str]:
    """Return the stamp of each JSON file, by its path within the folder."""
    stamps = {}
    for path in json_files(folder):
        # The change time too, since copying tools put the modification time back.
        stat = path.stat()
        stamps[path.relative_to(folder).as_posix()] = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
    return stamps


def update(index: Index, folder: Path, embedder: "TextModel") -> None:
    """Update the index. A file is read only if its stamp has changed, and embedded only if its passages have."""
    stamps, known = list_files(folder), index.files()
    index.forget(known.keys() - stamps.keys())
    for name, stamp in stamps.items():
        if name in known and known[name].stamp == stamp:
            continue
        passages = read_passages(folder / name)
        seen = Seen(stamp, xxhash.xxh3_128_hexdigest(ascii(passages).encode()))
        if name in known and known[name].digest == seen.digest:
            index.restamp(name, stamp)
            continue
        if passages:
            log.info("Indexing %s", name)
        index.store(name, seen, passages, embed(embedder, [passage.text for passage in passages], "document"))


def embed(embedder: "TextModel", texts: Sequence[str], input_type: str) -> list[np.ndarray]:
    """Return the texts' embeddings, each of length 1, so that a product is a cosine."""
    vectors: list[np.ndarray] = []
    for start in range(0, len(texts), EMBEDDED_AT_ONCE):
        block = embedder.embed(texts[start : start + EMBEDDED_AT_ONCE], input_type=input_type, truncate="end")
        vectors += list(block / np.linalg.norm(block, axis=1, keepdims=True))
    return vectors


def read_passages(path: Path) -> list[Passage]:
    return list(cut_passages(read_segments(path)))


def read_segments(path: Path) -> Sequence[Segment]:
    try:
        return read_transcript(path).segments
    except InputError as error:
        log.warning("warning: skipping %s", error)
        return []
