"""Where the time goes, stage by stage, beside what this machine can do at most.

python -m benchmarks.stages MANIFEST --model base --clients 16
"""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import asr

# isort: split
import numpy as np
import torch

from asr.audio import Recording, VoiceDetector
from asr.engine.engine import Engine
from asr.engine.requests import ScoreRequest
from asr.engine.runners.decoder import DecoderRunner
from asr.engine.runners.speech import SpeechRunner
from asr.engine.runners.transducer import TransducerRunner
from asr.kernels.cpu.backend import Int8Kernels
from asr.kernels.reference import Matrix
from asr.loading.load import open_kernels
from asr.sampling.sampler import Sampler
from benchmarks.harness import run, timed
from serving.manifest import Row, read_manifest


class Stopwatch:
    """Adds up the time in the methods that it watches. An inner one is counted under the outer one's name too."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.calls: Counter[str] = Counter()
        self.work: dict[str, float] = defaultdict(float)
        self._stage = ""

    def watch(self, owner: type, method: str, name: str, work: Callable[..., float] | None = None) -> None:
        original = getattr(owner, method)

        def watched(*arguments: Any, **keywords: Any) -> Any:
            label = f"{self._stage}: {name}" if work else name
            self._stage = self._stage if work else name
            seconds, result = timed(original, *arguments, **keywords)
            self.seconds[label] += seconds
            self.calls[label] += 1
            self.work[label] += work(*arguments) if work else 0
            return result

        setattr(owner, method, watched)


def product_operations(kernels: Any, rows: torch.Tensor, matrix: Matrix, *rest: Any) -> float:
    return 2 * rows.numel() * matrix.outputs


def attention_operations(kernels: Any, queries: torch.Tensor, pages: Any, table: Any) -> float:
    rows_per_query = int(table.spans.numpy()[:, 2].sum()) / len(table.groups)
    return 4 * queries.numel() * rows_per_query


def count_tokens(tokens: Counter[str]) -> None:
    """Count the tokens that the decoder reads, by why it reads them."""
    original = DecoderRunner.decode

    def counted(runner: DecoderRunner, batch: list[Any]) -> None:
        for request, size in batch:
            is_check = isinstance(request, ScoreRequest)
            why = "for checks" if is_check else "in retries" if request.is_retry else "in first attempts"
            tokens[why] += size * len(request.sequences)
        original(runner, batch)

    DecoderRunner.decode = counted


def best_seconds(work: Callable[[], Any], repeats: int = 20) -> float:
    return min(timed(work)[0] for _ in range(repeats))


def print_limits(threads: int) -> None:
    kernels = open_kernels(int8=True, threads=threads)
    rows, weight = torch.randn(960, 2048), torch.randn(512, 2048)
    matrix = Matrix(*kernels.pack(weight, torch.zeros(512)), 512)
    operations = product_operations(kernels, rows, matrix) / 1e9
    int8, float32 = best_seconds(lambda: kernels.linear(rows, matrix)), best_seconds(lambda: rows @ weight.T)
    gigabyte = torch.from_numpy(np.ones(250_000_000, np.float32))
    print(
        f"Limits: int8 products {operations / int8:.0f} GOP/s, float32 (torch) {operations / float32:.0f} GFLOP/s,",
        end=" ",
    )
    print(f"reading memory {1 / best_seconds(gigabyte.sum, 5):.0f} GB/s")
    kernels.close()


def audio_seconds(rows: list[Row]) -> tuple[float, float]:
    """One core's time for decoding and for voice activity. In a real run these overlap with the engine."""
    decoding = detecting = 0.0
    for row in rows:
        started = time.perf_counter()
        blocks, detector = list(Recording(row.audio).blocks()), VoiceDetector()
        decoded = time.perf_counter()
        for block in blocks:
            detector.probabilities(block[: len(block) // detector.FRAME_SAMPLES * detector.FRAME_SAMPLES])
        decoding, detecting = decoding + decoded - started, detecting + time.perf_counter() - decoded
    return decoding, detecting


async def transcribe_all(transcriber: asr.Transcriber, rows: list[Row], clients: int, beam_size: int) -> float:
    slots = asyncio.Semaphore(clients)

    async def one(row: Row) -> float:
        async with slots:
            return (
                await transcriber.stream(row.audio, language=row.fields.get("language"), beam_size=beam_size)
            ).duration

    return sum(await asyncio.gather(*map(one, rows)))


def main(manifest: Path, *, model: str = "base", clients: int = 1, beam_size: int = 1, every: int = 1) -> None:
    """`every` takes only every nth file."""
    rows = list(read_manifest(manifest))[::every]

    with asr.Transcriber(model, device="cpu", encoder_cache=0, detector="none") as transcriber:
        print_limits(transcriber.settings.thread_count)
        transcriber.transcribe(rows[0].audio, end=10)
        stopwatch = Stopwatch()
        stopwatch.watch(Engine, "step", "all engine steps")
        stopwatch.watch(SpeechRunner, "encode", "encoder")
        stopwatch.watch(DecoderRunner, "_project_audio", "cross KV")
        stopwatch.watch(DecoderRunner, "_forward", "decoder")
        stopwatch.watch(DecoderRunner, "_logits", "logits")
        stopwatch.watch(TransducerRunner, "decode", "transducer")
        stopwatch.watch(Sampler, "step", "sampler")
        stopwatch.watch(Int8Kernels, "linear", "linear", product_operations)
        stopwatch.watch(Int8Kernels, "attend", "attention", attention_operations)
        tokens: Counter[str] = Counter()
        count_tokens(tokens)
        started, cpu_started = time.perf_counter(), time.process_time()
        duration = asyncio.run(transcribe_all(transcriber, rows, clients, beam_size))
        wall_seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started

    print(f"{duration:.0f} s of audio in {wall_seconds:.2f} s: {duration / wall_seconds:.1f} x real time")
    print(f"Cores busy, waiting workers included: {cpu_seconds / wall_seconds:.2f}")
    print("Decoder tokens:", ", ".join(f"{count} {why}" for why, count in tokens.items()))
    for name, seconds in sorted(stopwatch.seconds.items()):
        rate = f"{stopwatch.work[name] / seconds / 1e9:6.0f} GOP/s" if stopwatch.work[name] else ""
        print(f"  {name:<22}{seconds:7.2f} s {seconds / wall_seconds:5.0%}{stopwatch.calls[name]:8} calls {rate}")
    print("Beside the engine, on one core: decoding {:.2f} s, voice activity {:.2f} s".format(*audio_seconds(rows)))


if __name__ == "__main__":
    run(main)
