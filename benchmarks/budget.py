"""The sampled peak of resident memory under load, to set beside a memory budget.

python -m benchmarks.budget MANIFEST --model base --memory-budget 900MB
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import asr
from asr.utils import PeakMemory
from benchmarks.harness import print_figures, run
from serving.manifest import Row, read_manifest

CLIENTS = 16


def main(manifest: Path, *, memory_budget: str, model: str = "base", beam_size: int = 5) -> None:
    """Beams grow as they run, and so cause preemption."""

    def transcribe(row: Row) -> None:
        transcriber.transcribe(row.audio, beam_size=beam_size, word_timestamps=True)

    with asr.Transcriber(model, memory_budget=memory_budget) as transcriber:
        with PeakMemory() as peak, ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(transcribe, read_manifest(manifest)))
        figures = {"budget_bytes": transcriber.memory.budget_bytes, "peak_bytes": peak.bytes}
        print_figures(figures | {"preemptions": transcriber.status().preemptions})


if __name__ == "__main__":
    run(main)
