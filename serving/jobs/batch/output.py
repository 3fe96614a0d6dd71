"""A batch's output folder, written in an order that a crash at any point leaves usable.

The batch state is the truth. A transcript is on disk before the state lists it, and a line of results.jsonl comes after
that. results.jsonl is made anew from the state at the start and at the end of every run.
"""

import errno
import itertools
import logging
import os
import shutil
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

import xxhash

import asr
from asr.utils import remove_file
from serving.jobs.batch import results
from serving.jobs.batch.inputs import BatchItem
from serving.jobs.batch.state import TO_DO, BatchState
from serving.jobs.batch.storage import is_url
from serving.jobs.batch.workers import Failure, Outcome
from serving.outputs.names import player_stems
from serving.outputs.privacy import make_as_private_as, write_as_private_as
from serving.outputs.provenance import ProtectedFileError, Provenance
from serving.outputs.transcript_files import RESULTS_NAME, finished_rows
from serving.urls import without_secrets

log = logging.getLogger("sayso")

TABLE_NAME = "results.csv"
STATE_NAME = "state.sqlite"
# These are about one transcript's name. Any other error would hit every file.
_BAD_NAME = {errno.ENAMETOOLONG, errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.EINVAL, errno.EILSEQ}
_BAD_NAME_ON_WINDOWS = {2, 3, 5, 32, 206}  # a name or a path that is too long, or a file that another program has open


class OutputFolder:
    """Only one process can have it open."""

    def __init__(self, folder: Path, overwrite: bool = False) -> None:
        self.folder = folder
        self.results_path = folder / RESULTS_NAME
        self.scratch = folder / ".sayso-scratch"  # downloads and half-written files, which a crash leaves behind
        self._checkpoints = folder / ".sayso-checkpoints"
        self._provenance = Provenance(folder, overwrite)
        if not ((folder / STATE_NAME).exists() or self._provenance.knows(RESULTS_NAME)):
            self._provenance.check(RESULTS_NAME)
        self.state = BatchState(folder / STATE_NAME)

    def __enter__(self) -> Self:
        with self.state.database.explaining_errors():
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir()
        return self

    def __exit__(self, *exception: object) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        with suppress(OSError):
            self._checkpoints.rmdir()
        self.state.database.close()

    def enter(self, source: str, items: Iterable[BatchItem], options: asr.Options, formats_time_words: bool) -> None:
        """Take in the rows of a folder or a manifest. The state has all their text, so it is as private as any."""
        self.state.enter(items, options, formats_time_words)
        self.state.recall_rows(finished_rows(self.folder))
        state = self.state.database.path
        recordings = (Path(item.location) for item in self.state.distinct_rows())
        make_as_private_as(itertools.chain([Path(source)], recordings), state)
        for log_file in self.folder.glob(f"{STATE_NAME}-*"):  # SQLite's own, which it made when the state was opened
            make_as_private_as([state], log_file)

    def refuse_other_recordings(self) -> None:
        """Raise if a row would take the name of another recording's transcript. With `overwrite`, it is redone."""
        for item in self.state.rows_done_before():
            if self._provenance.is_of_another_recording(item.transcript_path, item.origin):
                self._provenance.check(item.transcript_path, item.origin)
                self.state.forget(item)

    def follow_renames(self, folder: str, options: asr.Options, model: asr.ModelInfo) -> None:
        """Give a recording that was renamed in the folder the transcript that it had. An edited one is only copied."""
        left = {self._provenance.fingerprint_of(path): path for path in self.state.left_results()}
        for item in self.state.distinct_rows(*TO_DO) if left else ():
            if not (earlier := left.pop(item.origin.fingerprint, None)):
                continue
            name = self.state.earlier_name(item, options, earlier)
            if not name or os.path.lexists(os.path.join(folder, name)) or self.obstacle(item):
                continue
            with suppress(asr.InputError):  # an edit has broken it
                outcome, _ = self.record(item, asr.read_transcript(self.folder / earlier), model)
                if isinstance(outcome, asr.Transcript):
                    self.state.forget(replace(item, transcript_path=earlier))
                    if self._provenance.is_untouched(earlier):
                        remove_file(self.folder / earlier)
                    log.info("%s was %s, and keeps its transcript", item.audio, name)

    def has_transcript(self, transcript_path: str) -> bool:
        try:
            return os.path.getsize(f"{self.folder}/{transcript_path}") > 0
        except OSError:
            return False

    def checkpoint_of(self, item: BatchItem) -> Path:
        return self._checkpoints.absolute() / xxhash.xxh3_128_hexdigest(item.transcript_path.encode())

    def format_stems(self, beside: bool) -> dict[str, str]:
        """Return the stem of each transcript's other formats. Failed rows count too, so that names stay later."""
        places = {}
        for item in self.state.distinct_rows():
            own_name = item.transcript_path.removesuffix(".json")
            if not beside:
                places[item.transcript_path] = f"{self.folder}/{item.stem}", f"{self.folder}/{own_name}"
            elif is_url(item.location):
                raise asr.OptionError(f"--beside needs recordings on this machine, and {item.audio} is not", "beside")
            else:
                folder, name = os.path.split(item.location)
                path = os.path.join(os.path.abspath(folder), name)
                places[item.transcript_path] = path, path + own_name.removeprefix(item.stem)
        uses = Counter(path for path, _ in places.values())
        # Beside them, two recordings' own names are known to differ for the file system, if only in case.
        named = [(path, path if beside and uses[path] == 1 else unique) for path, unique in places.values()]
        return dict(zip(places, player_stems(named), strict=True))

    def obstacle(self, item: BatchItem, transcript: asr.Transcript | None = None) -> Failure | None:
        """Return why the item's transcript could not be saved, or None. It is asked before the work, and after."""
        if item.fault:
            return Failure(item.fault)
        try:
            if not self._is_unlogged_earlier_result(item, transcript):
                self._provenance.check(item.transcript_path, item.origin)
        except ProtectedFileError as error:
            return Failure(f"{item.audio}: {error}")
        return None

    def begin_results(self) -> None:
        with self.state.database.explaining_errors():
            if self._provenance.knows(RESULTS_NAME) and not self._provenance.is_untouched(RESULTS_NAME):
                names = (self.folder / f"results-edited-{number}.jsonl" for number in itertools.count(1))
                kept = next(name for name in names if not name.exists())
                with self.results_path.open("rb") as edited:
                    write_as_private_as([self.results_path, self.state.database.path], kept, edited, self.scratch)
                log.warning("warning: %s has been edited, and is made anew; the edits are in %s", RESULTS_NAME, kept)
            self._provenance.begin_growing(RESULTS_NAME)
            self._write_rows(RESULTS_NAME, self.state.lines())

    def end_results(self) -> None:
        with self.state.database.explaining_errors():
            self._write_rows(RESULTS_NAME, self.state.lines())
            self._provenance.end_growing(RESULTS_NAME)
        if not self.state.tally().rows["failed"]:
            shutil.rmtree(self._checkpoints, ignore_errors=True)  # those of rows that have left the job

    def check_table(self) -> None:
        self._provenance.check(TABLE_NAME)

    def write_table(self) -> None:
        with self.state.database.explaining_errors():
            self.check_table()
            self._provenance.begin_growing(TABLE_NAME)
            self._write_rows(TABLE_NAME, results.as_csv(self.state.lines))
            self._provenance.end_growing(TABLE_NAME)

    def record(self, item: BatchItem, outcome: Outcome, model: asr.ModelInfo) -> tuple[Outcome, int]:
        """Store an outcome. Returns it as it was recorded, and for how many rows."""
        with self.state.database.explaining_errors():
            if isinstance(outcome, asr.Transcript):
                outcome = self.obstacle(item, outcome) or self._save_transcript(item, outcome)
            if isinstance(outcome, Failure):
                outcome = Failure(without_secrets(outcome.message))
                lines = self.state.fail(item, {"error": outcome.message})
            else:
                lines = self.state.finish(item, results.success(outcome, model, item.transcript_path))
                remove_file(self.checkpoint_of(item))
            self._append(b"".join(lines))
        return outcome, len(lines)

    def _write_rows(self, name: str, lines: Iterable[bytes]) -> None:
        write_as_private_as([self.state.database.path], self.folder / name, lines, self.scratch)

    def _is_unlogged_earlier_result(self, item: BatchItem, transcript: asr.Transcript | None) -> bool:
        """Whether this is an unedited result of release 0.1.0, which kept no provenance, by its text and length."""
        earlier = None if self._provenance.knows(item.transcript_path) else self.state.earlier_result(item)
        if earlier is None or (transcript and transcript.duration != earlier["duration"]):
            return False
        try:
            return asr.read_transcript(self.folder / item.transcript_path).text == earlier["text"]
        except asr.InputError:
            return False

    def _save_transcript(self, item: BatchItem, transcript: asr.Transcript) -> Outcome:
        self.state.forget(item)  # or a crash could leave an older entry beside the newer file
        content = asr.render(transcript, "json").encode(errors="replace")
        try:
            (self.folder / item.transcript_path).parent.mkdir(parents=True, exist_ok=True)
            self._provenance.write(item.transcript_path, content, [Path(item.location)], item.origin, self.scratch)
        except OSError as error:
            if error.errno not in _BAD_NAME and getattr(error, "winerror", None) not in _BAD_NAME_ON_WINDOWS:
                raise
            return Failure(f"{item.audio}: cannot save its transcript as {item.transcript_path}: {error.strerror}")
        return transcript

    def _append(self, lines: bytes) -> None:
        whole_bytes = self.results_path.stat().st_size
        try:
            with self.results_path.open("ab") as file:
                file.write(lines)
        except OSError:
            os.truncate(self.results_path, whole_bytes)  # a full disk takes part of a line
            raise
