"""`transcribe eval`"""

import json
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import asr
from serving.cli.outputs import Overwrite
from serving.cli.shared import OptionFlags, SettingFlags, report
from serving.manifest import Row, option_values, read_manifest
from serving.provenance import Provenance


def evaluate(
    manifest: Path,
    /,
    *,
    model: list[str] | None = None,
    save: Path | None = None,
    overwrite: Overwrite = False,
    options: OptionFlags = None,
    settings: SettingFlags = None,
) -> int:
    """Measure error rate, speed and memory on your own labelled audio.

    Parameters
    ----------
    manifest
        JSON Lines or CSV, with the columns audio and text, and optionally options such as language, start and end.
    model
        Repeat it to compare models. The default is small, or turbo on a GPU.
    save
        Write each file's text and errors to this JSON Lines file.
    """
    if not (find_spec("jiwer") and find_spec("whisper_normalizer")):
        raise asr.OptionError("eval needs the eval extra: in Sayso's folder, run pip install '.[eval]'")
    from rich.console import Console
    from rich.table import Table

    from serving import scoring
    from serving.cli.trial import run_trial

    rows = list(read_manifest(manifest, required=("audio", "text")))
    row_options = [_options_for(row, options or asr.Options(), manifest) for row in rows]
    if save:
        Provenance(save.parent, overwrite).check(save.name)
    table = Table("Model", "Error rate %", "95% interval", "x real time", "Peak MB", "Failed", box=None, pad_edge=False)
    lines, failed = [], False
    sources: Sequence[str | None] = model or (None,)
    for source in sources:
        trial = run_trial(source, settings, rows, row_options)
        counts = []
        for row, asked, outcome in zip(rows, row_options, trial.outcomes, strict=True):
            line = {"model": trial.model, "audio": row.fields["audio"], "reference": row.fields["text"]}
            if isinstance(outcome, str):  # every word of a failed file counts as lost
                report(f"error: {outcome}")
                line["error"], text, language = outcome, "", asked.language
            else:
                text, language = outcome.text, asked.language or outcome.language
            counts.append(
                scoring.count_errors(row.fields["text"], text, "en" if asked.task == "translate" else language)
            )
            lines.append(line | {"text": text, "errors": counts[-1].errors, "units": counts[-1].units})
        pairs = zip(trial.outcomes, row_options, strict=True)
        done = [outcome.duration - asked.start for outcome, asked in pairs if not isinstance(outcome, str)]
        failed |= len(done) < len(rows)
        table.add_row(
            trial.model,
            f"{scoring.error_rate(counts):.2f}",
            "{:.2f} to {:.2f}".format(*scoring.interval(counts)),
            f"{sum(done) / trial.seconds:.1f}",
            f"{trial.peak_bytes / 10**6:,.0f}",
            str(len(rows) - len(done)),
        )
    Console(markup=False, highlight=False, width=200).print(table)
    print(f"{len(rows)} files. {scoring.NORMALISER}")
    if save:
        save.parent.mkdir(parents=True, exist_ok=True)
        content = "".join(f"{json.dumps(line, ensure_ascii=False)}\n" for line in lines)
        Provenance(save.parent).write(save.name, content.encode(errors="replace"))
    return int(failed)


def _options_for(row: Row, options: asr.Options, manifest: Path) -> asr.Options:
    """Return the options with the row's own, as in a batch. But a flag that says how to find the language holds."""
    changes = option_values(row)
    if options.language or options.languages or options.language_per_window:
        changes = {name: value for name, value in changes.items() if not name.startswith("language")}
    try:
        return replace(options, **changes)
    except asr.OptionError as error:
        raise asr.InputError(f"{manifest}, line {row.line}: {error}") from error
