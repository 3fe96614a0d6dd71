"""The difference in error rate between two runs, with its paired bootstrap interval.

transcribe eval MANIFEST --model base --save default.jsonl
transcribe eval MANIFEST --model base --save exact.jsonl --exact
python -m benchmarks.accuracy default.jsonl exact.jsonl

To pool manifests, join their saved files with cat.
"""

import argparse
import json
from pathlib import Path

from serving.evaluation.wer import Errors, error_rate, paired_interval


def read_run(path: Path) -> dict[str, Errors]:
    lines = map(json.loads, path.read_bytes().splitlines())
    return {line["audio"]: Errors(line["errors"], line["units"]) for line in lines}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", type=Path, nargs=2)
    paths = parser.parse_args().runs
    first, second = runs = [read_run(path) for path in paths]
    if list(first) != list(second):
        parser.error("the runs must be of the same files, in the same order")
    for path, run in zip(paths, runs, strict=True):
        print(f"{path.name}: {error_rate(run.values()):.2f} ({sum(each.errors for each in run.values())} errors)")
    difference = error_rate(first.values()) - error_rate(second.values())
    low, high = paired_interval(first.values(), second.values())
    print(f"difference {difference:+.2f} points, 95% interval {low:+.2f} to {high:+.2f}")


if __name__ == "__main__":
    main()
