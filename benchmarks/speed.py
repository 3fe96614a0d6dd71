"""Sayso's speed as a ratio to its peers' (int8), with error rate and peak memory.

python -m benchmarks.speed MANIFEST --model base --clients 1 16
python -m benchmarks.speed MANIFEST --model base --batched --beam-size 5
python -m benchmarks.speed MANIFEST --model auto --no-peer --variant='--threads 1'

The files are dealt into parts. All programs, loaded and warm, take each part in turn, so that a slow spell of the
machine hits all. The spread is that of the parts' ratios.
"""

import argparse
import os
import sys
import time
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path

from asr.audio import Recording
from asr.core.settings import usable_cores
from asr.utils import PeakMemory
from benchmarks.contestants import Contestant, beside_a_busy_process, faster_whisper, openvino, sayso, whisper_cpp
from serving.evaluation.wer import Errors, count_errors, error_rate
from serving.manifest import Row, read_manifest

WARM_UP = Row(0, Path(__file__).parents[1] / "samples" / "hello.flac", {"language": "en"})
# What holds Sayso's kernels, torch, CTranslate2 and the last two's matrix libraries to AVX2.
AVX2_ALONE = {
    "TRANSCRIBE_CPU_TARGET": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "CT2_FORCE_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}


@dataclass(eq=False)
class Record:
    contestant: Contestant
    seconds: list[float] = field(default_factory=list)  # by part
    errors: list[Errors] = field(default_factory=list)
    peak_bytes: int = 0

    def run(self, rows: list[Row], detects: bool) -> None:
        asked = [Row(0, row.audio, {}) for row in rows] if detects else rows
        with PeakMemory(self.contestant.pid, every_seconds=0.05) as peak:
            started = time.perf_counter()
            texts = self.contestant.transcribe(asked)
            self.seconds.append(time.perf_counter() - started)
        self.peak_bytes = max(self.peak_bytes, peak.bytes)
        self.errors += [
            count_errors(row.fields["text"], text, row.fields.get("language"))
            for row, text in zip(rows, texts, strict=True)
        ]

    def summary(self, audio_seconds: float) -> str:
        speed = f"{audio_seconds / sum(self.seconds):6.1f} x real time"
        errors = f"WER {error_rate(self.errors):5.2f} ({sum(each.errors for each in self.errors)} errors)"
        return f"  {self.contestant.name:<28}{speed}   {errors}   peak {self.peak_bytes / 1e6:5.0f} MB"


def duration(row: Row) -> float:
    with Recording(row.audio) as recording:
        for _ in recording.blocks():
            pass
        return recording.seconds


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--model", default="base")
    parser.add_argument("--clients", type=int, nargs="+", default=[1], help="requests at once")
    parser.add_argument("--batched", action="store_true", help="use the peer's batched pipeline, for long files")
    parser.add_argument("--beam-size", type=int)
    parser.add_argument("--every", type=int, default=1, help="take only every nth file")
    parser.add_argument("--parts", type=int, default=4)
    parser.add_argument("--detect", action="store_true", help="do not give the language")
    parser.add_argument("--before", type=Path, nargs="+", default=[], help="also run the Sayso of other checkouts")
    parser.add_argument("--variant", action="append", default=[], help="also run Sayso with these flags")
    parser.add_argument("--openvino", type=Path, help="also run OpenVINO GenAI, on this export of the model")
    parser.add_argument("--whisper-cpp", type=Path, help="also run whisper.cpp, on this conversion of the model")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--avx2", action="store_true", help="hold both programs to AVX2")
    parser.add_argument("--busy", action="store_true", help="also run Sayso beside one busy process")
    parser.add_argument("--peer-python", default=sys.executable, help="beside torch, the peer imports it and grows")
    return parser.parse_args()


def open_peers(given: argparse.Namespace) -> dict[int, list[AbstractContextManager[Contestant]]]:
    """By the clients that they need: each peer with one worker and, for many clients, with a worker a core."""
    cores, beam_size, python = usable_cores(), given.beam_size or 1, given.peer_python
    peers: dict[int, list[AbstractContextManager[Contestant]]] = {1: []}
    for workers, threads in [(1, cores), (cores, 1)] if max(given.clients) > 1 else [(1, cores)]:
        own = peers.setdefault(workers, [])
        if not given.no_peer:
            own.append(faster_whisper(python, given.model, workers, threads, beam_size, given.batched))
        if given.openvino:
            own.append(openvino(python, given.openvino, workers, threads, beam_size))
    if given.whisper_cpp:
        peers[1].append(whisper_cpp(given.whisper_cpp, cores, beam_size))
    return peers


def print_ratio(record: Record, other: Record) -> None:
    ratios = [theirs / own for theirs, own in zip(other.seconds, record.seconds, strict=True)]
    ratio = f"{sum(other.seconds) / sum(record.seconds):.2f} (parts {min(ratios):.2f} to {max(ratios):.2f})"
    print(f"  {record.contestant.name} / {other.contestant.name}: {ratio}")


def main() -> None:
    given = parse_arguments()
    os.environ.update(AVX2_ALONE if given.avx2 else {})
    rows = list(read_manifest(given.manifest, required=("audio", "text")))[:: given.every]
    parts = [part for index in range(given.parts) if (part := rows[index :: given.parts])]
    with ExitStack() as stack:

        def enter(contestant: AbstractContextManager[Contestant]) -> Record:
            record = Record(stack.enter_context(contestant))
            record.contestant.transcribe([WARM_UP] * usable_cores())
            return record

        peers = {workers: [*map(enter, own)] for workers, own in open_peers(given).items()}
        rivals: dict[Record, list[Record]] = {}  # for Sayso with each number of clients
        for clients in given.clients:
            version = partial(sayso, given.model, clients, given.beam_size)
            ours = enter(version())
            rivals[ours] = [
                *(peer for workers, own in peers.items() if workers == 1 or clients > 1 for peer in own),
                *(enter(version(checkout)) for checkout in given.before),
                *(enter(version(flags=flags.split())) for flags in given.variant),
                *[Record(beside_a_busy_process(ours.contestant))] * given.busy,
            ]
        records = list(dict.fromkeys(chain(rivals, *rivals.values())))
        for index, part in enumerate(parts):
            for record in reversed(records) if index % 2 else records:
                record.run(part, given.detect)

    audio_seconds = sum(map(duration, rows))
    print(f"{given.manifest.name}, {len(rows)} files, {given.model}, beam {given.beam_size or 1}")
    for record in records:
        print(record.summary(audio_seconds))
    for record, others in rivals.items():
        for other in others:
            print_ratio(record, other)


if __name__ == "__main__":
    main()
