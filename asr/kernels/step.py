"""What a decoder's attention layers see of one engine step."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from torch import Tensor

from asr.kernels.pages import Table
from asr.kernels.reference import Kernels


@dataclass
class PagedAttention:
    """The step's tokens lie end to end, a sequence after the other. Queries are [tokens, heads, head_dim]."""

    kernels: Kernels
    self_pages: Sequence[Tensor]  # by layer
    new_rows: Tensor  # the spans that this step's keys and values go to
    self_table: Table
    cross_pages: Sequence[Tensor]
    cross_table: Table | None
    cross_queries: dict[int, Tensor] = field(default_factory=dict)  # by layer, for requests that want the scores

    def placed(self) -> "PagedAttention":
        """With its tables where the kernels read them."""
        if not self.kernels.tables_on_device:
            return self
        place = self.kernels.place
        cross_table = self.cross_table and self.cross_table.moved(place)
        return replace(
            self, new_rows=place(self.new_rows), self_table=self.self_table.moved(place), cross_table=cross_table
        )

    def to_earlier_tokens(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        self.kernels.write(self.self_pages[layer], self.new_rows, keys, values)
        return self.kernels.attend(queries, self.self_pages[layer], self.self_table)

    def to_audio(self, layer: int, queries: Tensor) -> Tensor:
        assert self.cross_table, "the decoder must declare that it has cross-attention"
        self.cross_queries[layer] = queries
        return self.kernels.attend(queries, self.cross_pages[layer], self.cross_table)
