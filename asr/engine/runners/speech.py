"""What the runners of all speech models share: running the encoder, and keeping its output in pages."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asr.contract.family import Family, Instruction
from asr.engine.kv_cache import EncoderEntry, KVCacheManager
from asr.engine.requests import Clip, EncodeRequest, Request, ScheduledRequest
from asr.engine.runners.base import Runner
from asr.engine.sizes import CacheSpec, Limits
from asr.kernels.layout import CROSS_PAGE_ROWS
from asr.kernels.pages import PageLayout, spans_of
from asr.kernels.reference import Kernels
from asr.sampling.params import SamplingParams

NEARLY_A_WINDOW = 0.9


def dummy_clip_batches(model: Family, count: int) -> list[list[Clip]]:
    """Return `count` different clips of the greatest length, and as many shorter ones if their padding is sparse."""
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, model.encoder.max_samples)
    whole = [Clip(model, np.roll(noise, shift), sparse_padding=False) for shift in range(count)]
    shorter = [Clip(model, clip.samples[: int(NEARLY_A_WINDOW * len(noise))]) for clip in whole]
    return [whole, shorter] if count > 1 and shorter[0].sparse_padding else [whole]


class SpeechRunner(Runner):
    """A step first advances the encoder. Once every clip of the batch has its output, it also decodes."""

    model: Family

    def __init__(self, model: Family, kernels: Kernels, kv_cache: KVCacheManager, limits: Limits) -> None:
        super().__init__(model, kernels, kv_cache, limits)
        self.pools = kv_cache.add_model(model, self.cache_spec(model, kernels))

    @classmethod
    def cache_spec(cls, model: Any, kernels: Kernels) -> CacheSpec:
        encoder = model.encoder
        output = PageLayout(CROSS_PAGE_ROWS, (1, CROSS_PAGE_ROWS, encoder.hidden_size), torch.float32)
        return CacheSpec(encoder_output=output, window_rows=encoder.rows(encoder.max_samples, False))

    @abstractmethod
    def request(self, clip: Clip, instruction: Instruction, params: SamplingParams, is_retry: bool) -> Request:
        """Return a request for the clip's tokens, whose result is a `GenerateOutput`. Any thread may call this."""

    @abstractmethod
    def decode(self, batch: list[ScheduledRequest]) -> None:
        """Run a step for requests whose clips have been encoded, under the terms of `execute`."""

    def execute(self, batch: list[ScheduledRequest]) -> None:
        self.encode([request for request, _ in batch])
        if any(self.kv_cache.needs_encoder(request) for request, _ in batch):
            return
        for request, _ in batch:
            if isinstance(request, EncodeRequest):
                request.output = request.read(self.encoder_output(request.clip))
                request.is_done = True
        if decoding := [scheduled for scheduled in batch if not scheduled.request.is_done]:
            self.decode(decoding)

    def encode(self, requests: list[Request]) -> None:
        """Encode the requests' new clips. One alone advances by a layer, so that urgent work can go between layers."""
        clips = {self.kv_cache.entry(request.clip): request.clip for request in requests if request.clip}
        new_clips = {entry: clip for entry, clip in clips.items() if not entry.has_output}
        if len(new_clips) == 1:
            [(entry, clip)] = new_clips.items()
            try:
                self._advance_encoder(entry, clip)
            except Exception as error:  # the layers that led up to it are lost, so the step cannot be run again
                entry.encoder_pass = None
                self.fail((request for request in requests if self.kv_cache.needs_encoder(request)), error)
        elif new_clips:
            outputs = self.model.encoder.encode_batch([self._encoder_input(clip) for clip in new_clips.values()])
            for entry, output in zip(new_clips, outputs, strict=True):
                self._store(entry, output)

    def encoder_output(self, clip: Clip, start: int = 0, stop: int | None = None) -> Tensor:
        """Return rows of a clip's encoder output, by default all: [rows, hidden_size]."""
        pages = self.pools.encoder_output.layers[0]
        stop = clip.rows if stop is None else stop
        spans = spans_of(self.kv_cache.entry(clip).output_pages, CROSS_PAGE_ROWS, start, stop)
        return torch.cat([pages[page, first : first + rows] for page, first, rows, _ in spans])

    def fail(self, requests: Iterable[Request], error: Exception) -> None:
        """End these requests with an error that the device or the model has raised."""
        cause = self.kernels.recover(error)
        for request in requests:
            request.error = cause

    def _encoder_input(self, clip: Clip) -> tuple[Tensor, bool]:
        return self.kernels.upload(torch.from_numpy(clip.samples)), clip.sparse_padding

    def _advance_encoder(self, entry: EncoderEntry, clip: Clip) -> None:
        if entry.encoder_pass is None:
            entry.encoder_pass = self.model.encoder.encode_layerwise(*self._encoder_input(clip))
        try:
            next(entry.encoder_pass)
        except StopIteration as finished:
            self._store(entry, finished.value)

    def _store(self, entry: EncoderEntry, output: Tensor) -> None:
        for page, rows in zip(entry.output_pages, output.split(CROSS_PAGE_ROWS), strict=True):
            self.pools.encoder_output.layers[0][page, : len(rows)] = rows
        entry.encoder_pass, entry.has_output = None, True
        self.kv_cache.misses += 1
