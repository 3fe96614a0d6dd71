"""`transcribe eval`"""

import json
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import asr
from asr.utils import check_range
from serving.cli.destination import Overwrite, print_text
from serving.cli.shared import HotwordsFile, OptionFlags, SettingFlags, report, with_hotwords_file
from serving.evaluation.mistakes import describe_mistakes
from serving.manifest import Row, option_values
from serving.options import for_row
from serving.outputs.provenance import Provenance


def evaluate(
    manifest: Path,
    /,
    *,
    model: list[str] | None = None,
    save: Path | None = None,
    differences: int = 20,
    overwrite: Overwrite = False,
    hotwords_file: HotwordsFile = None,
    options: OptionFlags = None,
    settings: SettingFlags = None,
) -> int:
    """Measure error rate, speed and memory on your own labelled audio.

    Parameters
    ----------
    manifest
        JSON Lines or CSV, with the columns audio and text or rttm, and optionally options such as language and start.
    model
        Repeat it to compare models. The default is auto.
    save
        Write each file's text and errors to this JSON Lines file.
    differences
        How many word-level differences to show, from the worst file on. 0 also hides the most-missed words.
    """
    check_range("differences", differences, 0, 10**9)
    if not (find_spec("jiwer") and find_spec("whisper_normalizer") and find_spec("scipy")):
        raise asr.OptionError("eval needs the eval extra: in Sayso's folder, run pip install '.[eval]'")
    from rich.console import Console
    from rich.table import Table

    from serving.cli.trial import run_trial
    from serving.evaluation.references import References

    references = References(manifest)
    rows = references.rows
    options = with_hotwords_file(options, hotwords_file)
    if references.turns:
        options = replace(options, diarize=True)
    row_options = [_options_for(row, options, manifest) for row in rows]
    if save:
        Provenance(save.parent, overwrite).check(save.name)
    table = Table("Model", *references.headings, "x real time", "Peak MB", "Failed", box=None, pad_edge=False)
    lines, failed = [], False
    mistakes: list[str] = []
    sources: Sequence[str | None] = model or (None,)
    for source in sources:
        trial = run_trial(source, settings, rows, row_options)
        errors = [outcome for outcome in trial.outcomes if isinstance(outcome, str)]
        for error in errors:
            report(f"error: {error}")
        failed |= bool(errors)
        cells, details, said = references.score(trial.outcomes, row_options)
        mistakes += describe_mistakes(trial.model, details, said, differences)
        lines += [{"model": trial.model} | detail for detail in details]
        pairs = zip(trial.outcomes, row_options, strict=True)
        seconds = sum(outcome.duration - asked.start for outcome, asked in pairs if not isinstance(outcome, str))
        speed, megabytes = seconds / trial.seconds, trial.peak_bytes / 10**6
        table.add_row(trial.model, *cells, f"{speed:.1f}", f"{megabytes:,.0f}", str(len(errors)))
    Console(markup=False, highlight=False, width=200).print(table)
    print(f"{len(rows)} files. {references.method}", flush=True)
    if save:
        save.parent.mkdir(parents=True, exist_ok=True)
        content = "".join(f"{json.dumps(line, ensure_ascii=False)}\n" for line in lines)
        inputs = [manifest, *(row.audio for row in rows)]
        Provenance(save.parent).write(save.name, content.encode(errors="replace"), inputs)
    print_text("".join(f"{line}\n" for line in mistakes))
    return int(failed)


def _options_for(row: Row, options: asr.Options, manifest: Path) -> asr.Options:
    try:
        return for_row(options, option_values(row))
    except asr.OptionError as error:
        raise asr.InputError(f"{manifest}, line {row.line}: {error}") from error
