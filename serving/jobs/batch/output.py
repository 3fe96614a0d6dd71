"""A batch's output folder, written in an order that a crash at any point leaves usable.

The ledger is the truth. A transcript is on disk before the ledger lists it, and a line of results.jsonl comes after
that. results.jsonl is made anew from the ledger at the start and at the end of every run.
"""

import errno
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import asr
from serving.jobs.batch import results
from serving.jobs.batch.ledger import Ledger
from serving.jobs.batch.work import Failure, Outcome, Task

RESULTS_NAME = "results.jsonl"
LEDGER_NAME = "state.sqlite"
# These are about one transcript's name. Any other error would hit every file.
_BAD_NAME = {errno.ENAMETOOLONG, errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.EINVAL, errno.EILSEQ}


class OutputFolder:
    """Only one process can have it open."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.results_path = folder / RESULTS_NAME
        self.scratch = folder / ".scratch"  # downloads and half-written files, which a crash leaves behind
        self.ledger = Ledger(folder / LEDGER_NAME)

    def __enter__(self) -> Self:
        with self.ledger.database.explaining_errors():
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir()
        return self

    def __exit__(self, *exception: object) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.ledger.database.close()

    def has_transcript(self, transcript_path: str) -> bool:
        try:
            return os.path.getsize(f"{self.folder}/{transcript_path}") > 0
        except OSError:
            return False

    def rewrite_results(self) -> None:
        with self.ledger.database.explaining_errors():
            self._replace(self.results_path, self.ledger.lines())

    def record(self, task: Task, outcome: Outcome, model: asr.ModelInfo) -> tuple[Outcome, int]:
        """Returns the outcome as it was recorded, and for how many rows."""
        with self.ledger.database.explaining_errors():
            if isinstance(outcome, asr.Transcript):
                outcome = self._save_transcript(task, outcome)
            if isinstance(outcome, Failure):
                lines = self.ledger.fail(task, results.failure(outcome.message))
            else:
                lines = self.ledger.finish(task, results.success(outcome, model, task.transcript_path))
            self._append(b"".join(lines))
        return outcome, len(lines)

    def _save_transcript(self, task: Task, transcript: asr.Transcript) -> Outcome:
        self.ledger.forget(task)  # or a crash could leave an older entry beside the newer file
        path = self.folder / task.transcript_path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._replace(path, [asr.render(transcript, "json").encode(errors="replace")])
        except OSError as error:
            if error.errno not in _BAD_NAME:
                raise
            return Failure(f"{task.audio}: cannot save its transcript as {task.transcript_path}: {error.strerror}")
        return transcript

    def _replace(self, path: Path, pieces: Iterable[bytes]) -> None:
        partial = self.scratch / "partial"
        with partial.open("wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)

    def _append(self, lines: bytes) -> None:
        whole_bytes = self.results_path.stat().st_size
        try:
            with self.results_path.open("ab") as file:
                file.write(lines)
        except OSError:
            os.truncate(self.results_path, whole_bytes)  # a full disk takes part of a line
            raise
