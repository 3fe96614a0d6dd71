"""Running one model over paged memory: its encoder, and the decoder step that serves every family."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from asr.contract.family import Family
from asr.contract.network import AUDIO_ROW
from asr.engine.fixed_steps import FixedSteps
from asr.engine.memory import Arena, Pool
from asr.engine.requests import Clip, Encode, Generate, Request, TokenSequence
from asr.engine.sizes import Layouts, Limits
from asr.kernels.pages import CROSS_PAGE_ROWS, Span, Table, flat, flat_prefix, span_tensor, spans_of
from asr.kernels.reference import Kernels
from asr.kernels.step import PagedAttention
from asr.sampling.sampler import Sampler


@dataclass(eq=False)
class Encoding:
    """Where a clip's encoder output lies, and the cross-attention keys and values made from it."""

    output_pages: list[int] = field(default_factory=list)
    cross_pages: list[int] = field(default_factory=list)
    encoded: bool = False
    projected: bool = False
    audio_spans: list[int] = field(default_factory=list)  # flat: what cross-attention reads, while `projected`


class Work(NamedTuple):
    """A request's share of a step: the next `tokens` of each of its sequences."""

    request: Request
    encoding: Encoding
    tokens: int


class Runner:
    def __init__(self, model: Family, kernels: Kernels, arena: Arena, limits: Limits) -> None:
        self.model = model
        self.kernels = kernels
        self.limits = limits
        self.sampler = Sampler(limits.sequences, model.decoder.vocabulary, kernels.device)
        layouts = Layouts.of(model, kernels)
        self.output_pool = Pool(arena, layouts.output)
        self.self_pool = Pool(arena, layouts.self_kv)
        self.cross_pool = Pool(arena, layouts.cross_kv) if layouts.cross_kv else None
        self.encoder_runs = 0
        self.silent_pages: list[int] = []
        if self.cross_pool and (silence := model.encoder.silence) is not None:
            self.silent_pages = self.cross_pool.allocate(self.cross_pool.layout.pages_for(len(silence))) or []
            self._write_cross_pages(silence, spans_of(self.silent_pages, CROSS_PAGE_ROWS, 0, len(silence)))
        self.fixed_steps = self._record_steps() if kernels.tables_on_device else None

    def encode(self, batch: list[Work]) -> None:
        """Fill whichever of the encodings' pages are still empty."""
        fresh = list({work.encoding: work.request.clip for work in batch if not work.encoding.encoded}.items())
        for start in range(0, len(fresh), self.limits.encoder_clips):
            self._run_encoder(dict(fresh[start : start + self.limits.encoder_clips]))
        for request, encoding, _ in batch:
            if isinstance(request, Encode):
                request.reading = request.read(self._output(encoding, 0, request.clip.rows))
            elif self.cross_pool and not encoding.projected:
                self._project([encoding], [self._output(encoding, 0, request.clip.rows)])

    def decode(self, batch: list[Work]) -> Tensor:
        """Run the batch's tokens. Returns the next token's logits for each sequence that is ready to generate.

        The requests' counts of computed tokens are left alone, so a step that fails can be run again.
        """
        decoder = self.model.decoder
        if not (batch := [work for work in batch if work.tokens]):
            return torch.empty(0, decoder.vocabulary)
        hidden, attention = self._forward(batch)

        next_rows: list[int] = []
        asked: list[tuple[Request, int, int]] = []
        row = 0
        for request, encoding, tokens in batch:
            sequence, count = request.sequences[0], len(request.sequences)
            span = range(sequence.computed, sequence.computed + tokens)
            if isinstance(request, Generate) and span.stop == len(sequence.tokens):
                next_rows += range(row + tokens - 1, row + count * tokens, tokens)
            for position in filter(span.__contains__, request.logits_at):
                asked.append((request, position, row + position - span.start))
            if request.heads:
                scores = self._attention_scores(request, encoding, attention, slice(row, row + tokens))
                request.attention.update(zip(span, scores.unbind(1), strict=True))
            row += count * tokens

        rows = next_rows + [row for _, _, row in asked]
        if not rows:
            return torch.empty(0, decoder.vocabulary)
        if rows != list(range(len(hidden))):
            hidden = hidden.index_select(0, self.kernels.upload(torch.tensor(rows)))
        logits = decoder.logits(hidden)
        if asked:
            for (request, position, _), own in zip(asked, logits[len(next_rows) :].cpu(), strict=True):
                request.logits[position] = own.clone()
        return logits[: len(next_rows)]

    def _forward(self, batch: list[Work]) -> tuple[Tensor, PagedAttention]:
        """Hidden states [tokens, width], from a fixed step if one will do."""
        decoder, upload = self.model.decoder, self.kernels.upload
        input_ids, positions, audio_rows, attention = self._gather(batch)
        if self.fixed_steps and audio_rows is None and not any(work.request.heads for work in batch):
            hidden = self.fixed_steps.run(input_ids, positions, attention)
            if hidden is not None:
                return hidden, attention
        input_ids, positions, attention = upload(input_ids), upload(positions), attention.placed()
        embeddings = decoder.embed_input_ids(input_ids, positions, audio_rows)
        return decoder.forward(embeddings, positions, attention), attention

    def _gather(self, batch: list[Work]) -> tuple[Tensor, Tensor, Tensor | None, PagedAttention]:
        """The step's input ids, positions and audio rows, and its page tables. Only the rows are on the device."""
        input_ids: list[int] = []
        positions: list[int] = []
        audio_rows: list[Tensor] = []
        new_rows: list[Span] = []
        self_groups = []
        page_rows = self.self_pool.layout.rows
        for request, encoding, tokens in batch:
            for sequence in request.sequences:
                start, stop = sequence.computed, sequence.computed + tokens
                input_ids += sequence.tokens[start:stop]
                positions += range(start, stop)
                audio_rows += self._spliced_rows(sequence, encoding, stop)
                new_rows += spans_of(sequence.pages, page_rows, start, stop)
                self_groups.append((tokens, flat_prefix(sequence.pages, page_rows, stop)))
        decoder = self.model.decoder
        if self.kernels.on_gpu and (max(input_ids) >= decoder.vocabulary or max(positions) >= decoder.max_positions):
            raise IndexError("a token or a position is out of range")  # on the device, that would end every request
        # All of a request's sequences form one group, so beams read their cross pages once.
        cross_groups = ((work.tokens * len(work.request.sequences), work.encoding.audio_spans) for work in batch)
        attention = self._attention(new_rows, Table.of_flat(self_groups, causal=True), cross_groups)
        return (
            torch.tensor(input_ids),
            torch.tensor(positions),
            torch.cat(audio_rows) if audio_rows else None,
            attention,
        )

    def _attention(
        self, new_rows: list[Span], self_table: Table, cross_groups: Iterable[tuple[int, list[int]]]
    ) -> PagedAttention:
        return PagedAttention(
            self.kernels,
            self.self_pool.layers,
            span_tensor(new_rows),
            self_table,
            self.cross_pool.layers if self.cross_pool else (),
            Table.of_flat(cross_groups) if self.cross_pool else None,
        )

    def _record_steps(self) -> FixedSteps:
        encoder, decoder = self.model.encoder, self.model.decoder
        most_spans = self.self_pool.layout.pages_for(decoder.max_positions)
        if self.cross_pool:  # one more, where the silence starts in the middle of a page
            most_spans += self.cross_pool.layout.pages_for(encoder.rows(encoder.max_samples, False)) + 1
        return FixedSteps(decoder, self._attention([], Table.of(()), ()), self.limits.sequences, most_spans)

    def _spliced_rows(self, sequence: TokenSequence, encoding: Encoding, stop: int) -> list[Tensor]:
        count = sequence.tokens[sequence.computed : stop].count(AUDIO_ROW)
        if not count:
            return []
        first = sequence.tokens[: sequence.computed].count(AUDIO_ROW)
        return [self._output(encoding, first, first + count)]

    def _output(self, encoding: Encoding, start: int, stop: int) -> Tensor:
        spans = spans_of(encoding.output_pages, CROSS_PAGE_ROWS, start, stop)
        return torch.cat([self.output_pool.layers[0][page, first : first + rows] for page, first, rows in spans])

    def _run_encoder(self, clips: dict[Encoding, Clip]) -> None:
        inputs = [(self.kernels.upload(torch.from_numpy(clip.samples)), clip.approximate) for clip in clips.values()]
        outputs = self.model.encoder.encode_batch(inputs)
        for encoding, output in zip(clips, outputs, strict=True):
            for page, rows in zip(encoding.output_pages, output.split(CROSS_PAGE_ROWS), strict=True):
                self.output_pool.layers[0][page, : len(rows)] = rows
            encoding.encoded = True
            self.encoder_runs += 1
        if self.cross_pool:
            self._project(list(clips), outputs)

    def _project(self, encodings: list[Encoding], outputs: list[Tensor]) -> None:
        """A clip reads its own rows, then the shared silent ones that stand in for the rest of its window."""
        silence, spans = self.model.encoder.silence, []
        for encoding, rows in zip(encodings, map(len, outputs), strict=True):
            own = spans_of(encoding.cross_pages, CROSS_PAGE_ROWS, 0, rows)
            silent = spans_of(self.silent_pages, CROSS_PAGE_ROWS, rows, 0 if silence is None else len(silence))
            encoding.audio_spans = flat(own + silent)
            spans += own
        self._write_cross_pages(torch.cat(outputs) if len(outputs) > 1 else outputs[0], spans)
        for encoding in encodings:
            encoding.projected = True

    def _write_cross_pages(self, output: Tensor, spans: list[Span]) -> None:
        assert self.cross_pool
        output, places = output.to(self.kernels.dtype), self.kernels.place(span_tensor(spans))
        for layer, layer_pages in enumerate(self.cross_pool.layers):
            self.kernels.write(layer_pages, places, *self.model.decoder.project_audio(layer, output))

    def _attention_scores(self, request: Request, encoding: Encoding, attention: PagedAttention, rows: slice) -> Tensor:
        """[heads, tokens, clip rows]. The fused kernels keep no scores, so these few are computed again."""
        spans = span_tensor(spans_of(encoding.cross_pages, CROSS_PAGE_ROWS, 0, request.clip.rows))
        scores = []
        for layer, head in request.heads:
            queries = attention.cross_queries[layer][rows, head]
            head_dim = queries.shape[1]
            keys = self.kernels.read_keys(attention.cross_pages[layer], spans, head, head_dim)
            scores.append(queries.float() @ keys.float().T * head_dim**-0.5)
        return torch.stack(scores).cpu()
