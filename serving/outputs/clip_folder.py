"""A data set of clips, laid out as Hugging Face's `datasets` expects an audio folder."""

import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any, Self

import asr
from serving.outputs.provenance import Origin, Provenance

# Without a split's folder, `datasets` takes a clip whose name has "train" or "test" in it for a split of its own.
SPLIT = "train"
METADATA = f"{SPLIT}/metadata.jsonl"
MAX_NAME_CHARACTERS = 50  # of up to four bytes each


class ClipFolder:
    """Adding a recording replaces its earlier clips, and keeps the others'. The metadata is written on leaving."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        self.path, self._provenance = path, Provenance(path, overwrite)
        self._rows: dict[str, list[dict[str, Any]]] = {}  # by the recording's name
        self._sources: list[Path] = []

    def __enter__(self) -> Self:
        self._provenance.check(METADATA)
        (self.path / SPLIT).mkdir(parents=True, exist_ok=True)
        if (self.path / METADATA).exists() and self._provenance.is_untouched(METADATA):
            for row in map(json.loads, (self.path / METADATA).read_bytes().splitlines()):
                self._rows.setdefault(row["file_name"].rpartition("-")[0], []).append(row)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._sources:
            lines = (json.dumps(row, ensure_ascii=False) + "\n" for rows in self._rows.values() for row in rows)
            self._provenance.write(METADATA, "".join(lines).encode(errors="replace"), self._sources)

    def add(self, transcript: asr.Transcript, source: Path, recording: Path) -> int:
        """Write a recording's clips, all or none, and return their number."""
        origin, rows = Origin(os.path.realpath(recording)), []
        name = self._name_for(recording, origin)
        with tempfile.TemporaryDirectory(dir=self.path, prefix=".sayso-") as scratch:  # which others cannot enter
            for number, clip in enumerate(asr.cut_clips(transcript, recording), 1):
                file_name = _clip_name(name, number)
                self._provenance.check(f"{SPLIT}/{file_name}", origin)
                Path(scratch, file_name).write_bytes(clip.wav)
                rows.append(_row(file_name, clip, recording))
            for file_name in (row["file_name"] for row in rows):
                self._provenance.take(f"{SPLIT}/{file_name}", Path(scratch, file_name), [recording], origin)
        for row in self._rows.get(name, [])[len(rows) :]:
            if self._provenance.is_untouched(stale := f"{SPLIT}/{row['file_name']}"):
                (self.path / stale).unlink(missing_ok=True)
        self._rows[name] = rows
        self._sources += [source, recording]
        return len(rows)

    def _name_for(self, recording: Path, origin: Origin) -> str:
        """Return a name that no other recording's clips have, and that `datasets` takes for no pattern or URL."""
        name = re.sub(r"\W+", "-", recording.stem[:MAX_NAME_CHARACTERS]).strip("-_").lower() or "audio"
        is_taken = self._provenance.is_of_another_recording(f"{SPLIT}/{_clip_name(name, 1)}", origin)
        return f"{name}-{origin.place[:8]}" if is_taken else name


def _clip_name(name: str, number: int) -> str:
    return f"{name}-{number:05}.wav"


def _row(file_name: str, clip: "asr.Clip", recording: Path) -> dict[str, Any]:
    """`datasets` takes a column's type from its first rows, so missing text is empty and not null."""
    return {
        "file_name": file_name,
        "text": clip.text,
        "confidence": clip.confidence,
        "speaker": clip.speaker or "",
        "language": clip.language or "",
        "recording": recording.name,
        "start": clip.start,
        "end": clip.end,
    }
