"""How keys and values lie in pages, and the tables that tell a kernel which of them to read."""

import copy
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

SELF_PAGE_ROWS = 16
CROSS_PAGE_ROWS = 128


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


def spans_of(pages: Sequence[int], page_rows: int, start: int, stop: int) -> list[Span]:
    """Where rows `start` to `stop` lie, when rows fill `pages` in order."""
    spans = []
    while start < stop:
        index, first_row = divmod(start, page_rows)
        rows = min(page_rows - first_row, stop - start)
        spans.append(Span(pages[index], first_row, rows))
        start += rows
    return spans


def span_tensor(spans: Sequence[Span]) -> torch.Tensor:
    numbers = np.fromiter(itertools.chain.from_iterable(spans), np.int64, 3 * len(spans))
    return torch.from_numpy(numbers.reshape(-1, 3))


Groups = Iterable[tuple[int, Sequence[Span]]]  # each: how many queries, and the spans that they read


class Table:
    """Which rows each query reads. Queries come in consecutive groups, and a group shares one list of spans.

    In a causal table a group's spans are those of one run of rows. Its last query sees them all, and each earlier
    query one row fewer.
    """

    def __init__(self, groups: Groups, causal: bool = False) -> None:
        entries: list[tuple[int, int, int, int]] = []
        all_spans: list[Span] = []
        first_query = 0
        for queries, spans in groups:
            entries.append((first_query, queries, len(all_spans), len(spans)))
            all_spans += spans
            first_query += queries
        self.groups = torch.tensor(entries)  # [groups, (first query, queries, first span, spans)]
        self.spans = span_tensor(all_spans)  # [spans, (page, first row, rows)]
        self.most_queries = max(entry[1] for entry in entries)
        self.causal = causal

    def moved(self, move: Callable[[torch.Tensor], torch.Tensor]) -> "Table":
        """The same table, with its tensors wherever `move` puts them."""
        table = copy.copy(self)
        table.groups, table.spans = move(self.groups), move(self.spans)
        return table
