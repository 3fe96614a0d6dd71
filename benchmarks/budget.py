"""The sampled peak of resident memory under load, to set beside a memory budget.

python -m benchmarks.budget MANIFEST --model base --memory-budget 900MB
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import asr
from asr.utils import PeakMemory
from serving.manifest import Row, read_manifest

CLIENTS = 16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--model", default="base")
    parser.add_argument("--memory-budget", required=True)
    parser.add_argument("--beam-size", type=int, default=5, help="beams grow as they run, and so cause preemption")
    given = parser.parse_args()

    def transcribe(row: Row) -> None:
        transcriber.transcribe(row.audio, beam_size=given.beam_size, word_timestamps=True)

    with asr.Transcriber(given.model, memory_budget=given.memory_budget) as transcriber:
        with PeakMemory() as peak, ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(transcribe, read_manifest(given.manifest)))
        figures = {"budget_bytes": transcriber.memory.budget_bytes, "peak_bytes": peak.bytes}
        print(json.dumps(figures | {"preemptions": transcriber.status().preemptions}))


if __name__ == "__main__":
    main()
