"""What a decoder's attention layers see of one engine step."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from torch import Tensor

from asr.kernels.pages import BlockTable
from asr.kernels.reference import Kernels


@dataclass
class PagedAttention:
    """The step's tokens lie end to end, a sequence after the other. Queries are [tokens, heads, head_dim]."""

    kernels: Kernels
    self_pages: Sequence[Tensor]  # by layer
    new_slots: Tensor  # the spans that this step's keys and values go to
    self_block_table: BlockTable
    cross_pages: Sequence[Tensor]
    cross_block_table: BlockTable | None
    cross_queries: dict[int, Tensor] | Tensor = field(default_factory=dict)  # by layer, for the scores of named heads

    def placed(self) -> "PagedAttention":
        """Return the same with its block tables where the kernels read them."""
        if not self.kernels.tables_on_device:
            return self
        place = self.kernels.place
        cross_block_table = self.cross_block_table and self.cross_block_table.moved(place)
        return replace(
            self,
            new_slots=place(self.new_slots),
            self_block_table=self.self_block_table.moved(place),
            cross_block_table=cross_block_table,
        )

    def self_attention(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Store the new tokens' keys and values, and attend causally to each sequence's pages."""
        self.kernels.write(self.self_pages[layer], self.new_slots, keys, values)
        return self.kernels.attend(queries, self.self_pages[layer], self.self_block_table)

    def cross_attention(self, layer: int, queries: Tensor) -> Tensor:
        """Attend to the keys and values of each sequence's audio."""
        assert self.cross_block_table, "the decoder must declare that it has cross-attention"
        self.cross_queries[layer] = queries
        return self.kernels.attend(queries, self.cross_pages[layer], self.cross_block_table)
