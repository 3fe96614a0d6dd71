"""`transcribe batch`"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import asr
from serving.cli.destination import Overwrite, SavedFormats, parse_formats
from serving.cli.shared import (
    HotwordsFile,
    OptionFlags,
    SettingFlags,
    StyleFlags,
    report,
    report_model,
    with_hotwords_file,
    with_word_times,
)

if TYPE_CHECKING:
    from serving.cluster.workers import RayWorkers
    from serving.jobs.batch.engine_process import EngineProcess
    from serving.jobs.batch.inputs import BatchItem
    from serving.jobs.batch.output import OutputFolder
    from serving.jobs.batch.workers import Outcome

    Workers = EngineProcess | RayWorkers


def batch(
    input: str,
    /,
    *,
    output_dir: Annotated[Path, Parameter(alias="-o")],
    output_format: Annotated[list[str] | None, Parameter(alias="-f")] = None,
    beside: Annotated[bool, Parameter(negative=())] = False,
    csv: Annotated[bool, Parameter(negative=())] = False,
    model: str | None = None,
    ray: str | None = None,
    overwrite: Overwrite = False,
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
        Also write txt, srt, vtt, tsv, md, rttm, several with commas, or all. Adding one transcribes nothing again.
    beside
        Write those formats beside the recordings, and not in the output folder.
    csv
        Also write the results as results.csv, for a spreadsheet.
    model
        A short name such as base or turbo, a hub id, or a folder. The default is auto.
    ray
        Do the work on the Ray cluster at this address, such as auto or 10.0.0.1:6379.
    """
    from serving.jobs.batch.output import OutputFolder
    from serving.jobs.batch.storage import is_url

    options, settings = with_hotwords_file(options, hotwords_file), settings or asr.Settings()
    formats = parse_formats(output_format or [])
    if beside and not formats:
        raise asr.OptionError("--beside needs the formats to write there, as in -f srt", "beside")
    if "rttm" in formats and not (options.diarize or options.split_channels) and Path(input).is_dir():
        raise asr.OptionError("rttm needs speakers: add --diarize or --split-channels", "output_format")
    _check_usage(input, output_dir, ray, csv)
    with OutputFolder(output_dir, overwrite) as output:
        every_format = asr.FORMATS if "all" in formats else formats
        output.enter(input, options, with_word_times(asr.Options(), every_format, True).word_timestamps)
        output.refuse_other_recordings()
        if csv:
            output.check_table()
        extras = SavedFormats(formats, style, overwrite, names={})
        stems = output.format_stems(beside) if formats else {}

        def write_formats(item: "BatchItem") -> None:
            if stem := stems.get(item.transcript_path):
                recording = None if is_url(item.location) else Path(item.location)
                extras.update(output_dir / item.transcript_path, Path(stem), recording, item.audio)

        with _open_workers(model or output.state.earlier_default_model(), settings, ray, output.scratch) as workers:
            output.state.compare(workers.model, settings, output.has_transcript)
            for item in output.state.distinct_rows("finished") if formats else ():
                write_formats(item)
            # The state has the options as they were given, so that a format never counts as a change.
            options = with_word_times(options, every_format, workers.model.word_timestamps)
            _do_what_is_left(output, workers, options, write_formats, keeps_checkpoints=not ray)
        if csv:
            output.write_table()
        rows, _, rows_with_warnings = output.state.tally()
        kept = output.state.count_kept()
    if kept:
        report(
            f"{kept:,} kept from earlier runs, whose audio is gone or no longer listed. To drop one, delete its JSON"
        )
    if formats:
        left = f", {extras.counts['left']:,} left as they were" if extras.counts["left"] else ""
        report(f"Files as {', '.join(formats)}: {extras.counts['written']:,} written{left}")
    warned = f" ({rows_with_warnings:,} with warnings)" if rows_with_warnings else ""
    report(f"{rows['finished']:,} finished{warned}, {rows['failed']:,} failed: {output.results_path}")
    return int(rows["failed"] + extras.counts["failed"] > 0)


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
def _open_workers(model: str | None, settings: asr.Settings, ray: str | None, scratch: Path) -> Iterator["Workers"]:
    if ray:
        from serving.cluster.workers import connect

        with connect(ray, model, settings) as workers:
            yield workers
    else:
        from serving.jobs.batch.engine_process import EngineProcess

        with closing(EngineProcess(model, settings, scratch)) as process:
            report_model(process.model.name, process.model.backend, settings.thread_count)
            yield process


def _do_what_is_left(
    output: "OutputFolder",
    workers: "Workers",
    options: asr.Options,
    on_saved: Callable[["BatchItem"], None],
    keeps_checkpoints: bool,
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
        if isinstance(outcome, asr.Transcript):
            on_saved(item)
        progress.advance(item, outcome, row_count)

    def items_to_try() -> Iterator["BatchItem"]:
        for item in output.state.distinct_rows(*TO_DO):
            if failure := output.obstacle(item):
                record(item, failure)
            else:
                yield replace(item, checkpoint=output.checkpoint_of(item)) if keeps_checkpoints else item

    try:
        output.begin_results()
        if left:
            with BatchProgress(left, bytes_left) as progress:
                workers.run(items_to_try(), options, record)
            report(progress.summary())
        output.end_results()
    except (StorageError, OSError) as error:
        raise StorageError(f"{error}. What is finished is kept: run the same command to go on") from error
