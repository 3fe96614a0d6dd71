"""How keys and values lie in pages, and the block tables that tell a kernel which of them to read."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from asr.kernels.layout import GROUP_FIELDS, SPAN_FIELDS


class KVShape(NamedTuple):
    layers: int
    heads: int
    head_dim: int


@dataclass(frozen=True)
class PageLayout:
    """One page: `rows` tokens or audio rows, kept as a tensor of this shape and type."""

    rows: int
    shape: tuple[int, ...]
    dtype: torch.dtype

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def pages_for(self, rows: int) -> int:
        return -(-rows // self.rows)


class Span(NamedTuple):
    """Consecutive rows of one page."""

    page: int
    first_row: int
    rows: int
    repeats: int = 1  # attention counts each row as this many alike


def spans_of(pages: Sequence[int], page_rows: int, start: int, stop: int, repeats: int = 1) -> list[Span]:
    """Return where rows `start` to `stop` lie, when rows fill `pages` in order."""
    spans = []
    while start < stop:
        index, first_row = divmod(start, page_rows)
        rows = min(page_rows - first_row, stop - start)
        spans.append(Span(pages[index], first_row, rows, repeats))
        start += rows
    return spans


class Repeated(NamedTuple):
    """The last `rows` of a clip, each of which stands for `repeats` rows."""

    rows: int = 0
    repeats: int = 1

    def spans(self, pages: Sequence[int], page_rows: int, all_rows: int) -> list[Span]:
        """Return what attention reads of the clip's pages."""
        first = all_rows - self.rows
        return spans_of(pages, page_rows, 0, first) + spans_of(pages, page_rows, first, all_rows, self.repeats)


def flat(spans: Iterable[Span]) -> list[int]:
    """Return the spans' numbers, end to end."""
    return list(itertools.chain.from_iterable(spans))


def flat_prefix(pages: Sequence[int], page_rows: int, stop: int) -> list[int]:
    """Return `flat(spans_of(pages, page_rows, 0, stop))`, many times faster: every step needs it for every sequence."""
    whole_pages, last_row = divmod(stop - 1, page_rows)
    numbers = [0, 0, page_rows, 1] * (whole_pages + 1)
    numbers[::SPAN_FIELDS] = pages[: whole_pages + 1]
    numbers[-2] = last_row + 1
    return numbers


def _tensor(numbers: list[int], columns: int) -> torch.Tensor:
    return torch.from_numpy(np.fromiter(numbers, np.int64, len(numbers)).reshape(-1, columns))


def span_tensor(spans: Iterable[Span]) -> torch.Tensor:
    return _tensor(flat(spans), SPAN_FIELDS)


@dataclass
class BlockTable:
    """Which rows each query reads. Queries come in consecutive groups, and a group shares one list of spans.

    In a causal table a group's spans are those of one run of rows. Its last query sees them all, and each earlier
    query one row fewer. None is repeated.
    """

    groups: torch.Tensor  # [groups, (first query, queries, first span, spans)]
    spans: torch.Tensor  # [spans, (page, first row, rows, repeats)]
    max_queries: int
    causal: bool

    @classmethod
    def of(cls, groups: Iterable[tuple[int, Sequence[Span]]], causal: bool = False) -> "BlockTable":
        """Build a table from groups, each a number of queries and the spans that they read."""
        return cls.of_flat(((queries, flat(spans)) for queries, spans in groups), causal)

    @classmethod
    def of_flat(cls, groups: Iterable[tuple[int, list[int]]], causal: bool = False) -> "BlockTable":
        entries: list[int] = []
        spans: list[int] = []
        first_query = 0
        for queries, numbers in groups:
            entries += first_query, queries, len(spans) // SPAN_FIELDS, len(numbers) // SPAN_FIELDS
            spans += numbers
            first_query += queries
        max_queries = max(entries[1::GROUP_FIELDS], default=0)
        return cls(_tensor(entries, GROUP_FIELDS), _tensor(spans, SPAN_FIELDS), max_queries, causal)

    def moved(self, move: Callable[[torch.Tensor], torch.Tensor]) -> "BlockTable":
        """Return the same table, with its tensors wherever `move` puts them."""
        return replace(self, groups=move(self.groups), spans=move(self.spans))
