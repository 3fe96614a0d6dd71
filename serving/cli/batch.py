"""`transcribe batch`"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import asr
from asr.utils import check_range
from serving.cli.destination import Overwrite, SavedFormats, parse_formats
from serving.cli.shared import (
    HotwordsFile,
    OptionFlags,
    SettingFlags,
    StyleFlags,
    WorkerFlags,
    WorkerSettings,
    open_engines,
    report,
    with_hotwords_file,
    with_word_times,
)

if TYPE_CHECKING:
    from serving.cluster.workers import RayWorkers
    from serving.jobs.batch.inputs import BatchItem
    from serving.jobs.batch.output import OutputFolder
    from serving.jobs.batch.watching import Watcher
    from serving.jobs.batch.workers import LocalWorkers, Outcome

    Workers = LocalWorkers | RayWorkers


def batch(
    input: str,
    /,
    *,
    output_dir: Annotated[Path, Parameter(alias="-o")],
    output_format: Annotated[list[str] | None, Parameter(alias="-f")] = None,
    beside: Annotated[bool, Parameter(negative=())] = False,
    csv: Annotated[bool, Parameter(negative=())] = False,
    watch: Annotated[bool, Parameter(negative=())] = False,
    settle_seconds: float = 5,
    model: str | None = None,
    ray: str | None = None,
    overwrite: Overwrite = False,
    workers: WorkerFlags = None,
    hotwords_file: HotwordsFile = None,
    options: OptionFlags = None,
    style: StyleFlags = None,
    settings: SettingFlags = None,
) -> int:
    """Transcribe a folder or a manifest. Run again, it does only what is missing, failed or changed.

    Parameters
    ----------
    input
        A folder, or a list of paths, or JSON Lines or CSV with an audio column. It may be a URL such as s3://bucket/calls.
    output_dir
        The folder for results.jsonl and each file's JSON transcript.
    output_format
        Also write formats such as srt or txt, several with commas, or all. Adding one transcribes nothing again.
    beside
        Write those formats beside the recordings, and not in the output folder.
    csv
        Also write the results as results.csv, for a spreadsheet.
    watch
        Keep running, and transcribe files as they arrive in the folder, once they are whole.
    settle_seconds
        With --watch, how long a file must stay unchanged to count as whole.
    model
        A short name such as base or turbo, a hub id, or a folder. The default is auto.
    ray
        Do the work on the Ray cluster at this address, such as auto or 10.0.0.1:6379.
    """
    from serving.jobs.batch.inputs import list_items
    from serving.jobs.batch.output import OutputFolder
    from serving.jobs.batch.storage import is_url
    from serving.jobs.batch.workers import Failure

    workers = workers or WorkerSettings()
    options, settings = with_hotwords_file(options, hotwords_file), settings or asr.Settings()
    formats = parse_formats(output_format or [])
    if beside and not formats:
        raise asr.OptionError("--beside needs the formats to write there, as in -f srt", "beside")
    if "rttm" in formats and not (options.diarize or options.split_channels) and Path(input).is_dir():
        raise asr.OptionError("rttm needs speakers: add --diarize or --split-channels", "output_format")
    if ray and workers != WorkerSettings():
        raise asr.OptionError("with --ray the cluster places the engines, so leave out --engines and --unload-after")
    _check_usage(input, output_dir, ray, csv)
    watcher = _watcher(input, settle_seconds) if watch else None
    every_format = asr.FORMATS if "all" in formats else formats

    def enter(items: Iterable["BatchItem"]) -> dict[str, str]:
        """Take in the rows, and return the stems of their other formats."""
        output.enter(input, items, options, with_word_times(asr.Options(), every_format, True).word_timestamps)
        output.refuse_other_recordings()
        if csv:
            output.check_table()
        return output.format_stems(beside) if formats else {}

    def work(stems: dict[str, str]) -> int:
        """Do what is left of the rows, and return the exit status."""
        extras = SavedFormats(formats, style, overwrite)

        def on_outcome(item: "BatchItem", outcome: "Outcome | None" = None) -> None:
            if isinstance(outcome, Failure):
                if watcher:
                    watcher.give_up(item, outcome.message)
            elif stem := stems.get(item.transcript_path):
                recording = None if is_url(item.location) else Path(item.location)
                extras.update(output_dir / item.transcript_path, Path(stem), recording, item.audio)

        output.state.compare(running.model, settings, output.has_transcript)
        if watcher:
            output.begin_results()
            output.follow_renames(input, options, running.model)
        for item in output.state.distinct_rows("finished") if formats else ():
            on_outcome(item)
        # The state has the options as they were given, so that a format never counts as a change.
        timed = with_word_times(options, every_format, running.model.word_timestamps)
        _do_what_is_left(output, running, timed, on_outcome)
        if csv:
            output.write_table()
        return _sum_up(output, formats, extras)

    with OutputFolder(output_dir, overwrite) as output:
        stems = enter(() if watcher else list_items(input, output.scratch, output.state.has_results()))
        model = model or output.state.earlier_default_model()
        with _open_workers(model, settings, workers, ray, output.scratch) as running:
            if not watcher:
                return work(stems)
            report(f"Watching {input}. Ctrl-C stops it")
            for items in watcher:
                work(enter(items))
    return 0


def _sum_up(output: "OutputFolder", formats: Sequence[str], extras: SavedFormats) -> int:
    rows, _, rows_with_warnings = output.state.tally()
    if kept := output.state.count_kept():
        report(
            f"{kept:,} kept from earlier runs, whose audio is gone or no longer listed. To drop one, delete its JSON"
        )
    if formats:
        left = f", {extras.counts['left']:,} left as they were" if extras.counts["left"] else ""
        report(f"Files as {', '.join(formats)}: {extras.counts['written']:,} written{left}")
    warned = f" ({rows_with_warnings:,} with warnings)" if rows_with_warnings else ""
    report(f"{rows['finished']:,} finished{warned}, {rows['failed']:,} failed: {output.results_path}")
    return int(rows["failed"] + extras.counts["failed"] > 0)


def _watcher(source: str, settle_seconds: float) -> "Watcher":
    from serving.jobs.batch.watching import Watcher

    check_range("settle_seconds", settle_seconds, 0, 10**6, above=True)
    if not Path(source).is_dir():
        raise asr.OptionError(f"--watch needs a folder on this machine or a mounted one, and {source} is not", "watch")
    return Watcher(source, settle_seconds)


def _check_usage(source: str, output_dir: Path, ray: str | None, csv: bool) -> None:
    from serving.jobs.batch.output import RESULTS_NAME, TABLE_NAME
    from serving.jobs.batch.storage import is_url

    if ray and not find_spec("ray"):
        raise asr.OptionError("--ray needs the ray extra: in Sayso's folder, run pip install '.[ray]'")
    if len(output_dir.parts) > 1 and is_url(f"{output_dir.parts[0]}//"):
        raise asr.OptionError("--output-dir must be a folder on this machine or a mounted one, not a URL")
    if Path(source).resolve() in [(output_dir / name).resolve() for name in [RESULTS_NAME] + [TABLE_NAME] * csv]:
        raise asr.OptionError(f"the results would overwrite the manifest {source}; choose another --output-dir")
    if not (is_url(source) or Path(source).exists()):
        raise asr.InputError(f"{source}: no such folder or manifest")


@contextmanager
def _open_workers(
    model: str | None, settings: asr.Settings, workers: WorkerSettings, ray: str | None, scratch: Path
) -> Iterator["Workers"]:
    if ray:
        from serving.cluster.workers import connect

        with connect(ray, model, settings) as cluster:
            yield cluster
    else:
        from serving.jobs.batch.workers import LocalWorkers

        with open_engines(model, settings, workers, is_batch=True) as engines:
            yield LocalWorkers(engines, scratch)


def _do_what_is_left(
    output: "OutputFolder",
    workers: "Workers",
    options: asr.Options,
    on_outcome: Callable[["BatchItem", "Outcome"], None],
) -> None:
    from serving.jobs.batch.progress import BatchProgress
    from serving.jobs.batch.state import TO_DO
    from serving.jobs.database import StorageError

    rows, bytes_left, _ = output.state.tally()
    left = rows["missing"] + rows["changed"]
    report(
        f"{left:,} of {rows.total():,} to do: {rows['missing']:,} missing or failed, {rows['changed']:,} changed,"
        f" {rows['finished']:,} already finished"
    )

    def record(item: "BatchItem", outcome: "Outcome") -> None:
        outcome, row_count = output.record(item, outcome, workers.model)
        on_outcome(item, outcome)
        progress.advance(item, outcome, row_count)

    def items_to_try() -> Iterator["BatchItem"]:
        for item in output.state.distinct_rows(*TO_DO):
            if failure := output.obstacle(item):
                record(item, failure)
            else:
                yield replace(item, checkpoint=output.checkpoint_of(item))

    try:
        output.begin_results()
        if left:
            with BatchProgress(left, bytes_left) as progress:
                workers.run(items_to_try(), options, record)
            report(progress.summary())
        output.end_results()
    except (StorageError, OSError) as error:
        raise StorageError(f"{error}. What is finished is kept: run the same command to go on") from error
