"""The difference in error rate between two runs, with its paired bootstrap interval.

transcribe eval MANIFEST --model base --save default.jsonl
transcribe eval MANIFEST --model base --save exact.jsonl --exact
python -m benchmarks.accuracy default.jsonl exact.jsonl

To pool manifests, join their saved files with cat.
"""

import json
from pathlib import Path

from benchmarks.harness import run
from serving.evaluation.wer import Errors, error_rate, paired_interval


def read_run(path: Path) -> dict[str, Errors]:
    lines = map(json.loads, path.read_bytes().splitlines())
    return {line["audio"]: Errors(line["errors"], line["units"]) for line in lines}


def main(first_run: Path, second_run: Path, /) -> None:
    paths = first_run, second_run
    first, second = runs = [read_run(path) for path in paths]
    if list(first) != list(second):
        raise SystemExit("the runs must be of the same files, in the same order")
    for path, files in zip(paths, runs, strict=True):
        print(f"{path.name}: {error_rate(files.values()):.2f} ({sum(each.errors for each in files.values())} errors)")
    difference = error_rate(first.values()) - error_rate(second.values())
    low, high = paired_interval(first.values(), second.values())
    print(f"difference {difference:+.2f} points, 95% interval {low:+.2f} to {high:+.2f}")


if __name__ == "__main__":
    run(main)
