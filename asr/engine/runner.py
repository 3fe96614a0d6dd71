"""Running one model over paged memory: its encoder, and the decoder step that serves every family."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from asr.contract.family import Family
from asr.contract.network import AUDIO_ROW
from asr.engine.memory import Arena, Pool
from asr.engine.requests import Encode, Generate, Request, TokenSequence
from asr.engine.sizes import Layouts
from asr.kernels.pages import CROSS_PAGE_ROWS, Span, Table, span_tensor, spans_of
from asr.kernels.reference import Kernels
from asr.kernels.step import PagedAttention
from asr.sampling.sampler import Sampler

MAX_SEQUENCES = 64  # running at once
MAX_STEP_TOKENS = 512


@dataclass(eq=False)
class Encoding:
    """Where a clip's encoder output lies, and the cross-attention keys and values made from it."""

    output_pages: list[int] = field(default_factory=list)
    cross_pages: list[int] = field(default_factory=list)
    encoded: bool = False
    projected: bool = False


class Work(NamedTuple):
    """A request's share of a step: the next `tokens` of each of its sequences."""

    request: Request
    encoding: Encoding
    tokens: int


class Runner:
    def __init__(self, model: Family, kernels: Kernels, arena: Arena) -> None:
        self.model = model
        self.kernels = kernels
        self.sampler = Sampler(MAX_SEQUENCES, model.decoder.vocabulary)
        layouts = Layouts.of(model, kernels)
        self.output_pool = Pool(arena, layouts.output)
        self.self_pool = Pool(arena, layouts.self_kv)
        self.cross_pool = Pool(arena, layouts.cross_kv) if layouts.cross_kv else None
        self.encoder_runs = 0
        self.silent_pages: list[int] = []
        if self.cross_pool and (silence := model.encoder.silence) is not None:
            self.silent_pages = self.cross_pool.allocate(self.cross_pool.layout.pages_for(len(silence))) or []
            self._project(silence, self.silent_pages)

    def encode(self, work: Work) -> None:
        """Fill whichever of the encoding's pages are still empty."""
        clip, encoding, output = work.request.clip, work.encoding, None
        if not encoding.encoded:
            output = self.model.encoder.encode(torch.from_numpy(clip.samples), clip.approximate)
            for page, rows in zip(encoding.output_pages, output.split(CROSS_PAGE_ROWS), strict=True):
                self.output_pool.layers[0][page, : len(rows)] = rows
            encoding.encoded = True
            self.encoder_runs += 1
        if isinstance(work.request, Encode):
            work.request.reading = work.request.read(self._output(encoding, 0, clip.rows))
        elif self.cross_pool and not encoding.projected:
            self._project(self._output(encoding, 0, clip.rows) if output is None else output, encoding.cross_pages)
            encoding.projected = True

    def decode(self, batch: list[Work]) -> Tensor:
        """Run the batch's tokens. Returns the next token's logits for each sequence that is ready to generate.

        The requests' counts of computed tokens are left alone, so a step that fails can be run again.
        """
        decoder = self.model.decoder
        if not (batch := [work for work in batch if work.tokens]):
            return torch.empty(0, decoder.vocabulary)
        input_ids, positions, audio_rows, attention = self._gather(batch)
        hidden = decoder.forward(decoder.embed_input_ids(input_ids, positions, audio_rows), positions, attention)

        next_rows: list[int] = []
        asked: list[tuple[Request, int, int]] = []
        row = 0
        for request, encoding, tokens in batch:
            sequence, count = request.sequences[0], len(request.sequences)
            span = range(sequence.computed, sequence.computed + tokens)
            if isinstance(request, Generate) and span.stop == len(sequence.tokens):
                next_rows += range(row + tokens - 1, row + count * tokens, tokens)
            asked += [
                (request, position, row + position - span.start) for position in request.logits_at if position in span
            ]
            if request.heads:
                scores = self._attention_scores(request, encoding, attention, slice(row, row + tokens))
                request.attention.update(zip(span, scores.unbind(1), strict=True))
            row += count * tokens

        rows = next_rows + [row for _, _, row in asked]
        if not rows:
            return torch.empty(0, decoder.vocabulary)
        logits = decoder.logits(hidden if rows == list(range(len(hidden))) else hidden[rows])
        for index, (request, position, _) in enumerate(asked, start=len(next_rows)):
            request.logits[position] = logits[index].clone()
        return logits[: len(next_rows)]

    def _gather(self, batch: list[Work]) -> tuple[Tensor, Tensor, Tensor | None, PagedAttention]:
        """The step's input ids, positions and audio rows, and its page tables."""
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
                self_groups.append((tokens, spans_of(sequence.pages, page_rows, 0, stop)))
        # All of a request's sequences form one group, so beams read their cross pages once.
        cross_groups = ((work.tokens * len(work.request.sequences), self._audio_spans(work)) for work in batch)
        attention = PagedAttention(
            self.kernels,
            self.self_pool.layers,
            span_tensor(new_rows),
            Table(self_groups, causal=True),
            self.cross_pool.layers if self.cross_pool else (),
            Table(cross_groups) if self.cross_pool else None,
        )
        return (
            torch.tensor(input_ids),
            torch.tensor(positions),
            torch.cat(audio_rows) if audio_rows else None,
            attention,
        )

    def _spliced_rows(self, sequence: TokenSequence, encoding: Encoding, stop: int) -> list[Tensor]:
        count = sequence.tokens[sequence.computed : stop].count(AUDIO_ROW)
        if not count:
            return []
        first = sequence.tokens[: sequence.computed].count(AUDIO_ROW)
        return [self._output(encoding, first, first + count)]

    def _audio_spans(self, work: Work) -> list[Span]:
        """The clip's own rows, then the shared silent ones that stand in for the rest of its window."""
        rows, silence = work.request.clip.rows, self.model.encoder.silence
        silent = spans_of(self.silent_pages, CROSS_PAGE_ROWS, rows, 0 if silence is None else len(silence))
        return spans_of(work.encoding.cross_pages, CROSS_PAGE_ROWS, 0, rows) + silent

    def _output(self, encoding: Encoding, start: int, stop: int) -> Tensor:
        spans = spans_of(encoding.output_pages, CROSS_PAGE_ROWS, start, stop)
        return torch.cat([self.output_pool.layers[0][page, first : first + rows] for page, first, rows in spans])

    def _project(self, output: Tensor, pages: list[int]) -> None:
        assert self.cross_pool
        spans = span_tensor(spans_of(pages, CROSS_PAGE_ROWS, 0, len(output)))
        for layer, layer_pages in enumerate(self.cross_pool.layers):
            self.kernels.write(layer_pages, spans, *self.model.decoder.project_audio(layer, output))

    def _attention_scores(self, request: Request, encoding: Encoding, attention: PagedAttention, rows: slice) -> Tensor:
        """[heads, tokens, clip rows]. The fused kernels keep no scores, so these few are computed again."""
        spans = span_tensor(spans_of(encoding.cross_pages, CROSS_PAGE_ROWS, 0, request.clip.rows))
        scores = []
        for layer, head in request.heads:
            queries = attention.cross_queries[layer][rows, head]
            head_dim = queries.shape[1]
            keys = self.kernels.read_keys(attention.cross_pages[layer], spans, head, head_dim)
            scores.append(queries @ keys.T * head_dim**-0.5)
        return torch.stack(scores)
