"""Measuring, with dummy input, how much memory a model needs besides its weights and pages."""

import ctypes
import gc
import platform
import threading
from types import TracebackType

import numpy as np
import psutil
import torch

from asr.contract.family import Family, Instruction, Prompt
from asr.contract.model import Model
from asr.contract.pooling import PoolingFamily
from asr.engine.engine import Engine
from asr.engine.memory import SLAB_BYTES
from asr.engine.requests import Clip, Generate, PoolTexts, Score, TextTokens, Ticket
from asr.engine.sizes import Limits, silence_bytes, token_bytes, window_bytes
from asr.kernels.reference import Kernels
from asr.sampling.plan import Plan

DUMMY_BEAMS = 16
APPROXIMATED_SHARE = 0.95  # of a window


def resident_bytes() -> int:
    """The process's memory, once the allocator has returned what is free."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    return psutil.Process().memory_info().rss


def reserved_gpu_bytes() -> int:
    """What torch holds of the card, graphs included, once it has returned what is free."""
    gc.collect()
    torch.cuda.empty_cache()
    return torch.cuda.memory_reserved()


class PeakMemory:
    """Samples a process's resident memory while the `with` block runs."""

    def __init__(self, pid: int | None = None, every_seconds: float = 0.001) -> None:
        self.every_seconds = every_seconds
        self.bytes = 0
        self._process = psutil.Process(pid)
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._sample, daemon=True)

    def __enter__(self) -> "PeakMemory":
        self._thread.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._done.set()
        self._thread.join()

    def _sample(self) -> None:
        while True:
            self.bytes = max(self.bytes, self._process.memory_info().rss)
            if self._done.wait(self.every_seconds):
                return


def measure_working_bytes(model: Model, kernels: Kernels) -> int:
    """The peak of the worst steps: the longest input, the most tokens at once, and the most sequences at once."""
    limits = Limits.of(kernels)
    if isinstance(model, PoolingFamily):
        return _peak_bytes(model, kernels, _worst_texts(model, limits), arena_bytes=0)
    assert isinstance(model, Family)
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, model.encoder.max_samples)
    clip = Clip(model, noise, approximate=False)
    instruction = Instruction(language=model.abilities.languages[0])
    prompt = model.prompt(instruction, clip.rows).tokens
    probe = model.alignment_probe(instruction)
    longest = (prompt + [0] * model.decoder.max_positions)[: model.decoder.max_positions]
    plan = Plan(
        rules=model.rules(True, (-1,)),
        beam_policy=model.beam_policy,
        max_tokens=3,
        beam_size=DUMMY_BEAMS,
        repetition_penalty=1.1,
    )
    rounds: list[list[Ticket]] = [
        [Score(clip, longest[: limits.step_tokens], heads=probe.heads if probe else ())],
        [Generate(clip, Prompt(prompt, plan.max_tokens), plan) for _ in range(limits.sequences // DUMMY_BEAMS)],
    ]

    beams_bytes = limits.sequences * token_bytes(model, kernels, plan.max_tokens)
    prompts_bytes = len(rounds[1]) * token_bytes(model, kernels, len(prompt))
    arena_bytes = silence_bytes(model, kernels) + window_bytes(model, kernels) + beams_bytes + prompts_bytes
    if limits.encoder_clips > 1:
        rounds += _worst_batches(model, noise, instruction, limits.encoder_clips)
        arena_bytes += limits.encoder_clips * window_bytes(model, kernels)
    return _peak_bytes(model, kernels, rounds, arena_bytes)


def _worst_batches(model: Family, noise: np.ndarray, instruction: Instruction, count: int) -> list[list[Ticket]]:
    """Different clips to encode at once: of the greatest length, and then a little shorter, if that is approximated."""
    batches = [
        [Clip(model, np.roll(noise, shift)[:samples]) for shift in range(1, count + 1)]
        for samples in (len(noise), int(APPROXIMATED_SHARE * len(noise)))
    ]
    batches = batches if batches[1][0].approximate else batches[:1]
    return [[Score(clip, model.prompt(instruction, clip.rows).tokens) for clip in clips] for clips in batches]


def _worst_texts(model: PoolingFamily, limits: Limits) -> list[list[Ticket]]:
    task, longest = next(iter(model.abilities.tasks)), model.abilities.max_tokens
    rounds: list[list[Ticket]] = []
    for tokens in (longest, min(longest, max(1, limits.step_tokens // limits.sequences))):
        text = TextTokens(np.zeros(tokens, np.int32), np.zeros(tokens, np.int8))
        rounds.append([PoolTexts(model, task, [text] * max(1, limits.step_tokens // tokens))])
    return rounds


def _peak_bytes(model: Model, kernels: Kernels, rounds: list[list[Ticket]], arena_bytes: int) -> int:
    if kernels.on_gpu:
        before = reserved_gpu_bytes()
        torch.cuda.reset_peak_memory_stats()
        _run(Engine({model: kernels}, arena_bytes), rounds)  # which records its graphs
        return max(0, torch.cuda.max_memory_reserved() - before - arena_bytes)
    before = resident_bytes()
    with PeakMemory() as peak:
        engine = Engine({model: kernels}, arena_bytes)
        engine.arena.memory[engine.arena.taken.find(0) * SLAB_BYTES :] = 0  # all resident, to subtract
        _run(engine, rounds)
    return max(0, peak.bytes - before - arena_bytes)


def _run(engine: Engine, rounds: list[list[Ticket]]) -> None:
    for requests in rounds:
        for request in requests:
            engine.add(request)
        while engine.busy:
            engine.step()
        for request in requests:
            request.future.result()
