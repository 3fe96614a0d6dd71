"""SAN-M: attention in both directions, plus a memory of the neighbouring rows' values."""

from dataclasses import dataclass

from torch import Tensor

from asr.kernels.convolution import convolve_depthwise
from asr.layers.conformer import NormedLinear
from asr.layers.padding import Attend, Padding
from asr.layers.transformer import SelfAttention
from asr.layers.weights import Linear


@dataclass
class SanmBlock:
    """Without a memory, this is a plain pre-norm block with ReLU."""

    attention: SelfAttention
    memory_taps: Tensor | None  # [taps, hidden_size]
    up: NormedLinear
    down: Linear

    def __call__(self, rows: Tensor, padding: Padding, attend: Attend) -> Tensor:
        queries, keys, values = self.attention.project(rows)
        residual = rows
        if self.memory_taps is not None:
            whole_values = values.flatten(1).contiguous()
            residual = convolve_depthwise(padding.zeroed(whole_values), self.memory_taps).add_(whole_values)
            if residual.shape == rows.shape:  # a block that changes the hidden size cannot pass its input on
                residual += rows
        rows = self.attention.out(attend(queries, keys, values), residual=residual)
        return self.down(self.up(rows).relu_(), residual=rows)
