"""The accuracy matrix: each model on each set, by default, with --exact and in faster-whisper. No language is given.

python -m benchmarks.matrix SPEECH_FOLDER RESULTS_FOLDER --models tiny base small turbo parakeet
python -m benchmarks.matrix SPEECH_FOLDER RESULTS_FOLDER --models turbo --sets korean --every 4 --no-peer

Transcripts are kept in the results folder and used again, so empty it after a change to Sayso. It exits with 1 if the
default is worse than --exact by more than the limits below.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from asr.core.settings import usable_cores
from asr.loading.registry import published_models
from benchmarks.contestants import peer_results
from serving.evaluation.wer import count_errors, scored_units
from serving.manifest import Row, read_manifest

ENGLISH_SETS = ("short", "long", "accents", "timed")
OTHER_SETS = ("multilingual", "korean", "hindi")
SETS = (*ENGLISH_SETS, *OTHER_SETS, "words", "nonspeech")
BY_CHARACTER = ("ko", "hi")  # besides Chinese and Japanese
POOLS = {"English": (ENGLISH_SETS, 0.3), "other languages": (OTHER_SETS, 1.0)}  # with the points that may be lost
MOST_LANGUAGES_LOST = 1


@dataclass(frozen=True)
class Score:
    files: int = 0
    right_languages: int = 0
    warned_files: int = 0
    errors: int = 0
    units: int = 0

    def __add__(self, other: "Score") -> "Score":
        return Score(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(Score)))

    @property
    def error_rate(self) -> float:
        return 100 * self.errors / max(1, self.units)

    def __str__(self) -> str:
        if not self.units:
            return f"{self.errors} words"
        return f"{self.error_rate:.2f}, language {self.right_languages}, warned {self.warned_files}"


def score(row: Row, result: dict) -> Score:
    language, texts = row.fields["language"], (row.fields.get("text") or "", result["text"])
    if language in BY_CHARACTER:
        texts = tuple(" ".join("".join(scored_units(text, is_english=False))) for text in texts)
    errors = count_errors(*texts, language)
    return Score(1, result["language"] == language, bool(result.get("warnings")), errors.errors, errors.units)


def result_file(folder: Path, row: Row) -> Path:
    return folder / f"{Path(row.audio).stem}.json"


def run(engine: str, model: str, rows: Sequence[Row], folder: Path, is_long: bool) -> None:
    """Write the results that the folder lacks."""
    if not (rows := [row for row in rows if not result_file(folder, row).exists()]):
        return
    if engine != "peer":
        command = [sys.executable, "-m", "serving.cli", *(row.audio for row in rows), "--model", model]
        flags = ["--exact"] * (engine == "exact")
        subprocess.run([*command, *flags, "-f", "json", "-o", folder], check=True, capture_output=True)
        return
    folder.mkdir(parents=True, exist_ok=True)
    with peer_results(sys.executable, model, 1, usable_cores(), beam_size=1, batched=is_long) as (_, hear):
        for row in rows:
            [result] = hear([Row(0, row.audio, {})])
            result_file(folder, row).write_text(json.dumps(result))


def measure(model: str, given: argparse.Namespace) -> bool:
    """Print the model's rows, and return whether the default keeps up with --exact."""
    engines = ["default", "exact"] + ["peer"] * (not given.no_peer and model != "parakeet")
    languages = next(each.languages for each in published_models() if each.name == model)
    sets = {
        name: [row for row in read_manifest(given.speech / f"{name}.jsonl") if row.fields["language"] in languages]
        for name in given.sets
    }
    sets = {name: rows[:: -given.every] for name, rows in sets.items() if rows}
    scores: dict[tuple[str, str], Score] = {}
    for name, rows in sets.items():
        for engine in engines:
            folder = given.results / model / engine / name
            run(engine, model, rows, folder, is_long=name == "long")
            own = (score(row, json.loads(result_file(folder, row).read_bytes())) for row in rows)
            scores[name, engine] = sum(own, Score())
        print(f"| {model} | {name} | {len(rows)} |", *(f"{scores[name, each]} |" for each in engines), flush=True)

    keeps_up = True
    for pool, (names, most_points) in POOLS.items():
        pooled = [sum((scores[name, each] for name in names if name in sets), Score()) for each in engines]
        default, exact, *_ = pooled
        if default.files:
            is_near = default.error_rate <= exact.error_rate + (given.points or most_points)
            passes = is_near and default.right_languages >= exact.right_languages - MOST_LANGUAGES_LOST
            print(f"| {model} | {pool} | {default.files} |", *(f"{each} |" for each in pooled), "FAILS" * (not passes))
            keeps_up &= passes
    return keeps_up


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("speech", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--models", nargs="+", default=["tiny", "base", "small", "turbo", "parakeet"])
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--every", type=int, default=1, help="take only every nth file, counting from the last")
    parser.add_argument("--points", type=float, help="that may be lost, for a slice too small for the usual limits")
    parser.add_argument("--no-peer", action="store_true")
    given = parser.parse_args()
    print("| Model | Set | Files | Default | --exact | faster-whisper |")
    passes = [measure(model, given) for model in given.models]
    return 0 if all(passes) else 1


if __name__ == "__main__":
    sys.exit(main())
