"""Running a transformer decoder over the paged KV cache. One runner serves every such family."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from asr.contract.family import DecoderFamily, Instruction, Prompt
from asr.contract.network import AUDIO_ROW
from asr.core.errors import ModelError
from asr.engine.kv_cache import KVCacheManager
from asr.engine.requests import Clip, GenerateRequest, Request, ScheduledRequest, ScoreRequest, SpeechRequest
from asr.engine.runners.speech import SpeechRunner, dummy_clip_batches
from asr.engine.sizes import CacheSpec, Limits, page_bytes
from asr.kernels.attention import PagedAttention
from asr.kernels.layout import CROSS_PAGE_ROWS
from asr.kernels.pages import BlockTable, Span, flat, flat_prefix, span_tensor, spans_of
from asr.kernels.reference import Kernels
from asr.sampling.params import SamplingParams
from asr.sampling.sampler import Sampler

DUMMY_BEAMS = 16


def _token_rows(batch: list[ScheduledRequest]) -> Iterator[tuple[SpeechRequest, range, int]]:
    """Yield each request with the positions that this step computes, and its first row among the step's tokens."""
    row = 0
    for request, tokens in batch:
        computed = request.sequences[0].computed
        yield request, range(computed, computed + tokens), row
        row += tokens * len(request.sequences)


def _is_ready_to_sample(request: SpeechRequest, tokens: int) -> bool:
    """Whether a step over this many tokens brings a search to its next token."""
    return bool(request.search) and tokens == request.uncomputed_tokens


class DecoderRunner(SpeechRunner):
    model: DecoderFamily

    def __init__(self, model: DecoderFamily, kernels: Kernels, kv_cache: KVCacheManager, limits: Limits) -> None:
        super().__init__(model, kernels, kv_cache, limits)
        assert self.pools.self_kv
        self.self_pool, self.cross_pool = self.pools.self_kv, self.pools.cross_kv
        self.decoder = model.decoder
        self.sampler = Sampler(limits.sequences, self.decoder.vocab_size, kernels)
        spec = self.cache_spec(model, kernels)
        max_spans = self.self_pool.layout.pages_for(spec.max_positions)
        if self.cross_pool:  # one more, where the repeated rows start in the middle of a page
            max_spans += self.cross_pool.layout.pages_for(spec.window_rows) + 1
        no_tokens = self._attention([], BlockTable.of(()), ())
        self.graphs = kernels.capture_graphs(self._run_decoder, no_tokens, limits.sequences, max_spans)

    @classmethod
    def cache_spec(cls, model: DecoderFamily, kernels: Kernels) -> CacheSpec:
        decoder = model.decoder
        encoder_spec = super().cache_spec(model, kernels)
        return encoder_spec._replace(
            self_kv=kernels.self_layout(decoder.kv, decoder.float16_safe),
            cross_kv=kernels.cross_layout(decoder.cross_kv) if decoder.cross_kv else None,
            max_positions=decoder.max_positions,
        )

    @classmethod
    def worst_case(cls, model: DecoderFamily, kernels: Kernels, limits: Limits) -> tuple[list[list[Request]], int]:
        """Return the most clips at once, the most tokens at once, and the most sequences at once."""
        instruction = Instruction(language=model.capabilities.languages[0])
        batches = dummy_clip_batches(model, limits.encoder_clips)
        rounds: list[list[Request]] = [
            [ScoreRequest(clip, model.prompt(instruction, clip.rows).tokens) for clip in clips] for clips in batches
        ]
        clip = batches[0][0]
        prompt = model.prompt(instruction, clip.rows).tokens
        longest = (prompt + [0] * limits.step_tokens)[: min(model.decoder.max_positions, limits.step_tokens)]
        probe = model.alignment_probe(instruction)
        rounds.append([ScoreRequest(clip, longest, heads=probe.heads if probe else ())])
        params = SamplingParams(
            rules=model.rules(True, (-1,)),
            beam_policy=model.beam_policy,
            max_tokens=3,
            beam_size=DUMMY_BEAMS,
            repetition_penalty=1.1,
        )
        searches = limits.sequences // DUMMY_BEAMS
        rounds.append([GenerateRequest(clip, Prompt(prompt, params.max_tokens), params) for _ in range(searches)])

        spec = cls.cache_spec(model, kernels)
        beams_bytes = limits.sequences * page_bytes(spec.self_kv, params.max_tokens)
        prompts_bytes = searches * page_bytes(spec.self_kv, len(prompt))
        return rounds, limits.encoder_clips * spec.window_bytes + beams_bytes + prompts_bytes

    def request(self, clip: Clip, instruction: Instruction, params: SamplingParams, is_retry: bool) -> Request:
        prompt = self.model.prompt(instruction, clip.rows)
        max_tokens = min(params.max_tokens, prompt.max_new_tokens, self.decoder.max_positions - len(prompt.tokens))
        return GenerateRequest(clip, prompt, replace(params, max_tokens=max_tokens), is_retry)

    def decode(self, batch: list[ScheduledRequest]) -> None:
        self._project_audio([request.clip for request, _ in batch])
        hidden, attention = self._forward(batch)
        generating = [request for request, tokens in batch if _is_ready_to_sample(request, tokens)]
        # The sampler waits for the device, so that copies which start before it need no wait of their own.
        to_host = partial(Tensor.to, device="cpu", non_blocking=bool(generating))
        self._keep_attention_scores(batch, attention, to_host)
        logits, asked = self._logits(batch, hidden)
        sampled_rows = len(logits) - len(asked)
        asked_logits = to_host(logits[sampled_rows:]) if asked else ()
        for request, tokens in batch:
            for sequence in request.sequences:
                sequence.computed += tokens
            request.is_done = not request.search and not request.uncomputed_tokens
        if generating:
            self._sample(generating, logits[:sampled_rows])
        for (request, position), own in zip(asked, asked_logits, strict=True):
            try:
                request.keep_logits(position, own)
            except Exception as error:  # the sequences have moved on, so the step cannot be run again
                self.fail([request], error)

    def remove(self, request: Request) -> None:
        if isinstance(request, GenerateRequest):
            self.sampler.penalties.release(request.search)

    def _project_audio(self, clips: list[Clip]) -> None:
        """Write the cross-attention keys and values of the clips that have none yet."""
        entries = {self.kv_cache.entry(clip): clip for clip in clips}
        new_clips = [(entry, clip) for entry, clip in entries.items() if self.cross_pool and not entry.cross_spans]
        for start in range(0, len(new_clips), self.limits.encoder_clips):
            some = new_clips[start : start + self.limits.encoder_clips]
            spans = [
                span for entry, clip in some for span in spans_of(entry.cross_pages, CROSS_PAGE_ROWS, 0, clip.rows)
            ]
            self._write_cross_pages(torch.cat([self.encoder_output(clip) for _, clip in some]), spans)
            for entry, clip in some:
                entry.cross_spans = flat(clip.repeated.spans(entry.cross_pages, CROSS_PAGE_ROWS, clip.rows))

    def _write_cross_pages(self, output: Tensor, spans: list[Span]) -> None:
        assert self.cross_pool
        output, slots = output.to(self.kernels.dtype), self.kernels.place(span_tensor(spans))
        for layer, pages in enumerate(self.cross_pool.layers):
            self.kernels.write(pages, slots, *self.decoder.project_audio(layer, output))

    def _forward(self, batch: list[ScheduledRequest]) -> tuple[Tensor, PagedAttention]:
        """Return the hidden states [tokens, hidden_size], from a captured graph if one will do."""
        input_ids, positions, audio_rows, attention = self._prepare_inputs(batch)
        wants_scores = any(request.heads for request, _ in batch)
        if self.graphs and audio_rows is None and not wants_scores:
            hidden = self.graphs(input_ids, positions, attention)
            if hidden is not None:
                return hidden, attention
        upload, attention = self.kernels.upload, attention.placed()
        return self._run_decoder(upload(input_ids), upload(positions), attention, audio_rows), attention

    def _run_decoder(
        self, input_ids: Tensor, positions: Tensor, attention: PagedAttention, audio_rows: Tensor | None = None
    ) -> Tensor:
        embeddings = self.decoder.embed_input_ids(input_ids, positions, audio_rows)
        return self.decoder.forward(embeddings, positions, attention)

    def _prepare_inputs(self, batch: list[ScheduledRequest]) -> tuple[Tensor, Tensor, Tensor | None, PagedAttention]:
        """Return the step's input ids, positions, audio rows and block tables. Only the rows are on the device."""
        input_ids: list[int] = []
        positions: list[int] = []
        audio_rows: list[Tensor] = []
        new_slots: list[Span] = []
        self_groups, cross_groups = [], []
        page_rows = self.self_pool.layout.rows
        for request, tokens in batch:
            for sequence in request.sequences:
                start, stop = sequence.computed, sequence.computed + tokens
                input_ids += sequence.tokens[start:stop]
                positions += range(start, stop)
                new_slots += spans_of(sequence.pages, page_rows, start, stop)
                self_groups.append((tokens, flat_prefix(sequence.pages, page_rows, stop)))
                if rows := sequence.tokens[start:stop].count(AUDIO_ROW):
                    first_row = sequence.tokens[:start].count(AUDIO_ROW)
                    audio_rows.append(self.encoder_output(request.clip, first_row, first_row + rows))
            # All of a request's sequences form one group, so beams read their cross pages once.
            cross_groups.append((tokens * len(request.sequences), self._cross_spans(request)))
        if max(input_ids) >= self.decoder.vocab_size or max(positions) >= self.decoder.max_positions:
            raise IndexError("a token or a position is out of range")  # on an accelerator, that would end all requests
        attention = self._attention(new_slots, BlockTable.of_flat(self_groups, causal=True), cross_groups)
        spliced = torch.cat(audio_rows) if audio_rows else None
        return torch.tensor(input_ids), torch.tensor(positions), spliced, attention

    def _cross_spans(self, request: SpeechRequest) -> list[int]:
        entry, rows = self.kv_cache.entry(request.clip), request.audio_rows
        if rows and self.cross_pool:
            return flat(spans_of(entry.cross_pages, CROSS_PAGE_ROWS, rows.start, rows.stop))
        return entry.cross_spans

    def _attention(
        self, new_slots: list[Span], self_block_table: BlockTable, cross_groups: Iterable[tuple[int, list[int]]]
    ) -> PagedAttention:
        return PagedAttention(
            self.kernels,
            self.self_pool.layers,
            span_tensor(new_slots),
            self_block_table,
            self.cross_pool.layers if self.cross_pool else (),
            BlockTable.of_flat(cross_groups) if self.cross_pool else None,
        )

    def _logits(self, batch: list[ScheduledRequest], hidden: Tensor) -> tuple[Tensor, list[tuple[SpeechRequest, int]]]:
        """Return the logits of each sequence that is ready for its next token, and then those that were asked for.

        Also returns who asked for each of those, and at which position.
        """
        sampled_rows: list[int] = []
        asked_rows: dict[tuple[SpeechRequest, int], int] = {}
        for request, positions, row in _token_rows(batch):
            tokens = len(positions)
            if _is_ready_to_sample(request, tokens):
                sampled_rows += range(row + tokens - 1, row + tokens * len(request.sequences), tokens)
            asked_rows |= {(request, at): row + positions.index(at) for at in request.logits_at if at in positions}

        rows = [*sampled_rows, *asked_rows.values()]
        if not rows:
            return torch.empty(0, self.decoder.vocab_size), []
        if rows != list(range(len(hidden))):
            hidden = hidden.index_select(0, self.kernels.upload(torch.tensor(rows)))
        return self.decoder.logits(hidden), list(asked_rows)

    def _keep_attention_scores(
        self, batch: list[ScheduledRequest], attention: PagedAttention, to_host: Callable[[Tensor], Tensor]
    ) -> None:
        for request, positions, row in _token_rows(batch):
            if request.heads:
                scores = self._attention_scores(request, attention, slice(row, row + len(positions)))
                request.attention.update(zip(positions, to_host(scores).unbind(1), strict=True))

    def _attention_scores(self, request: SpeechRequest, attention: PagedAttention, rows: slice) -> Tensor:
        """Return [heads, tokens, clip rows]. The fused kernels keep no scores, so these few are computed again."""
        cross_pages = self.kv_cache.entry(request.clip).cross_pages
        spans = span_tensor(spans_of(cross_pages, CROSS_PAGE_ROWS, 0, request.clip.rows))
        scores = []
        for layer, head in request.heads:
            queries = attention.cross_queries[layer][rows, head]
            head_dim = queries.shape[1]
            keys = self.kernels.read_keys(attention.cross_pages[layer], spans, head, head_dim)
            scores.append(queries.float() @ keys.float().T * head_dim**-0.5)
        return torch.stack(scores)

    def _sample(self, requests: list[GenerateRequest], logits: Tensor) -> None:
        try:
            stuck = self.sampler.step(logits, [request.search for request in requests])
        except Exception as error:  # the logits are overwritten, so the step cannot be run again
            self.fail(requests, error)
            return
        for request in requests:
            if request.search in stuck:
                request.error = ModelError("the model's logits are not finite, or allow no token")
            elif request.search.live:
                self.kv_cache.fork(request)
            else:
                request.is_done = True
