"""The kernel interface, and its plain implementation in torch: what every other back end is tested against."""

import math
import traceback
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from asr.kernels.convolution import convolve_depthwise, halve
from asr.kernels.layout import CROSS_PAGE_ROWS, SELF_PAGE_ROWS
from asr.kernels.masks import TokenMask, apply_masks
from asr.kernels.pages import BlockTable, KVShape, PageLayout
from asr.kernels.relative_attention import RelativePositions, attend_relative

if TYPE_CHECKING:
    from asr.kernels.attention import PagedAttention

CACHE_LINE_BYTES = 64

Activation = Literal["gelu", "silu", "relu"] | None
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"gelu": F.gelu, "silu": F.silu, "relu": F.relu}

# A decoder's step, from its input ids, positions and attention to its hidden states.
DecoderStep = Callable[[Tensor, Tensor, "PagedAttention"], Tensor]
ReplayedStep = Callable[[Tensor, Tensor, "PagedAttention"], Tensor | None]  # None if no graph suits the step
DecoderLayers = Callable[[Tensor, "PagedAttention"], Tensor]  # from embeddings to hidden states


def host_buffer(size_bytes: int) -> Tensor:
    """Return uninitialised bytes that start on a cache line. NumPy asks for huge pages, which torch does not."""
    memory = torch.from_numpy(np.empty(size_bytes + CACHE_LINE_BYTES, dtype=np.uint8))
    return memory[-memory.data_ptr() % CACHE_LINE_BYTES :][:size_bytes]


class Matrix(NamedTuple):
    """A linear layer's weight and bias, in whatever form the back end that packed them multiplies fastest."""

    weight: Tensor
    bias: Tensor
    outputs: int
    feeds_attention: bool = False  # only `write` and `attend` read its products, so they need not be float32


class Norm(NamedTuple):
    """A layer norm's parameters."""

    gain: Tensor
    shift: Tensor
    epsilon: float

    def __call__(self, rows: Tensor) -> Tensor:
        return F.layer_norm(rows, self.gain.shape, self.gain, self.shift, self.epsilon)


class Filters(NamedTuple):
    """A depthwise convolution's parameters."""

    taps: Tensor  # [..., channels]
    bias: Tensor | None


class Projection(NamedTuple):
    """A linear layer with the norm before it and the activation after it."""

    matrix: Matrix
    norm: Norm | None = None
    activation: Activation = None


class DecoderLayerWeights(NamedTuple):
    """A pre-norm layer of self-attention, cross-attention and a feed-forward block, each with a residual."""

    query_key_value: Projection
    self_out: Projection
    cross_query: Projection
    cross_out: Projection
    up: Projection
    down: Projection


class Kernels:
    """Rows are float32, except that those of an activation and of attention may be in `dtype`, for the next product.

    `pages` is always one layer of a pool: [pages, *layout.shape[1:]].
    """

    name = "reference"
    quantised = False
    on_gpu = False
    device = torch.device("cpu")
    dtype = torch.float32  # of matrices and pages, unless they are quantised
    tables_on_device = False  # if so, `write` and `attend` do the same on the host whatever the tables hold

    def close(self) -> None:
        """Stop any threads of the back end."""

    def upload(self, tensor: Tensor) -> Tensor:
        """Copy a host tensor to the device, without waiting for the device's earlier work."""
        return tensor

    def place(self, tensor: Tensor) -> Tensor:
        """Put spans or a block table's tensor where `write` and `attend` read them."""
        return self.upload(tensor) if self.tables_on_device else tensor

    def accelerator_bytes(self) -> int:
        """Return the size of the device's own memory. A CPU has none."""
        return 0

    def allocate(self, size_bytes: int) -> Tensor:
        """Return uninitialised bytes on the device."""
        return host_buffer(size_bytes)

    def deallocate(self, memory: Tensor) -> None:
        """Give back what `allocate` returned, without waiting for its views to go."""

    def recover(self, error: Exception) -> Exception:
        """Free a failed step's tensors, and return the error to report. Raises if the device itself has failed."""
        traceback.clear_frames(error.__traceback__)
        return error

    def capture_graphs(
        self, step: DecoderStep, attention: "PagedAttention", max_sequences: int, max_spans: int
    ) -> ReplayedStep | None:
        """Return a faster way to run `step` on inputs that are still on the host, if the back end has one.

        `attention` gives the pages, and one token's block tables have up to `max_spans` spans.
        """
        return None

    def pack(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """Return a `Matrix`'s weight and bias, from [outputs, inputs] and [outputs]."""
        return weight, bias

    def normalise(self, rows: Tensor, norm: Norm) -> Tensor:
        """Apply a layer norm that no linear layer takes in."""
        return norm(rows)

    def linear(
        self,
        rows: Tensor,
        matrix: Matrix,
        norm: Norm | None = None,
        activation: Activation = None,
        residual: Tensor | None = None,
    ) -> Tensor:
        """[rows, inputs] -> [rows, outputs]: norm, product, activation and residual, in that order.

        The residual has a column for each output, or one for all.
        """
        out = F.linear(norm(rows) if norm else rows, matrix.weight, matrix.bias)
        if activation:
            out = ACTIVATIONS[activation](out)
        return out if residual is None else out + residual

    def self_layout(self, kv: KVShape, float16_safe: bool = True) -> PageLayout:
        """Return the layout of self-attention pages, which are written a row at a time."""
        return PageLayout(SELF_PAGE_ROWS, (kv.layers, 2, kv.heads, SELF_PAGE_ROWS, kv.head_dim), self.dtype)

    def cross_layout(self, kv: KVShape) -> PageLayout:
        """Return the layout of cross-attention pages, which are written once, from their first row."""
        return PageLayout(CROSS_PAGE_ROWS, (kv.layers, 2, kv.heads, CROSS_PAGE_ROWS, kv.head_dim), self.dtype)

    def write(self, pages: Tensor, spans: Tensor, keys: Tensor, values: Tensor) -> None:
        """Store keys and values [rows, heads, head_dim] in `spans`, in order."""
        start = 0
        for page, first_row, rows, _ in spans.tolist():
            for half, source in enumerate((keys, values)):
                pages[page, half, :, first_row : first_row + rows] = source[start : start + rows].transpose(0, 1)
            start += rows

    def read_keys(self, pages: Tensor, spans: Tensor, head: int, head_dim: int) -> Tensor:
        """Return one head's keys from cross pages: [rows, head_dim]. These `spans` are always on the host."""
        return torch.cat([pages[page, 0, head, first : first + rows] for page, first, rows, _ in spans.tolist()])

    def attend(self, queries: Tensor, pages: Tensor, block_table: BlockTable) -> Tensor:
        """[queries, heads, head_dim] -> [queries, heads * head_dim]. Neighbouring heads may share a KV head."""
        outputs = []
        for first_query, count, first_span, span_count in block_table.groups.tolist():
            spans = block_table.spans[first_span : first_span + span_count].tolist()
            gathered = torch.cat([pages[page, :, :, first : first + rows] for page, first, rows, _ in spans], dim=2)
            keys, values = gathered.float()[:, None]  # each [1, kv heads, rows, head_dim]
            rows, mask = keys.shape[2], None
            if block_table.causal:
                mask = keys.new_ones(count, rows, dtype=torch.bool).tril(rows - count)
            elif any(repeats > 1 for *_, repeats in spans):
                mask = torch.cat([keys.new_full((1, length), math.log(repeats)) for *_, length, repeats in spans], 1)
            group = queries[None, first_query : first_query + count].transpose(1, 2).float()
            attended = F.scaled_dot_product_attention(group, keys, values, attn_mask=mask, enable_gqa=True)
            outputs.append(attended[0].transpose(0, 1).flatten(1))
        return torch.cat(outputs)

    def attend_relative(
        self, queries: Tensor, keys: Tensor, values: Tensor, positions: RelativePositions, is_padding: Tensor | None
    ) -> Tensor:
        """Each [clips, rows, heads, head_dim] -> [clips * rows, heads * head_dim]. `is_padding` is [clips, rows]."""
        return attend_relative(queries, keys, values, positions, is_padding)

    def convolve_gated(self, halves: Tensor, filters: Filters, activation: Activation) -> Tensor:
        """[clips, rows, 2 * channels] -> [clips * rows, channels]: a GLU, a centred filter and the activation."""
        convolved = convolve_depthwise(F.glu(halves), *filters)
        return ACTIVATIONS[activation](convolved) if activation else convolved

    def halve(
        self, maps: Tensor, first: Filters, activation: Activation = None, second: Filters | None = None
    ) -> Tensor:
        """Halve the frames and bins of [frames, bins, channels] once, or twice with an activation between."""
        maps = halve(maps, *first)
        return halve(ACTIVATIONS[activation](maps), *second) if activation and second else maps

    def step_lstm(self, gates: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        """Return an LSTM's next hidden states and cells, from gates [sequences, 4 * size] in torch's order."""
        admit, forget, candidate, emit = gates.chunk(4, dim=1)
        cells = forget.sigmoid() * cells + admit.sigmoid() * candidate.tanh()
        return emit.sigmoid() * cells.tanh(), cells

    def decoder_layers(self, layers: Sequence[DecoderLayerWeights], heads: int) -> DecoderLayers:
        """Return a call that runs all of these layers. The caller keeps their weights alive."""

        def project(rows: Tensor, projection: Projection, residual: Tensor | None = None) -> Tensor:
            return self.linear(rows, *projection, residual)

        def run(hidden: Tensor, attention: "PagedAttention") -> Tensor:
            tokens = len(hidden)
            for index, layer in enumerate(layers):
                projected = project(hidden, layer.query_key_value).view(tokens, 3, heads, -1).unbind(1)
                hidden = project(attention.self_attention(index, *projected), layer.self_out, hidden)
                queries = project(hidden, layer.cross_query).view(tokens, heads, -1)
                hidden = project(attention.cross_attention(index, queries), layer.cross_out, hidden)
                hidden = project(project(hidden, layer.up), layer.down, hidden)
            return hidden

        return run

    def top_logprobs(self, logits: Tensor, masks: Sequence[TokenMask], count: int) -> tuple[Tensor, Tensor]:
        """Mask each row of logits [rows, vocabulary], and turn it into log-probabilities in place.

        Returns the highest `count` of each row and their tokens, best first. They are NaN if the row allows no
        token, or one whose logit is NaN.
        """
        apply_masks(logits, masks)
        logits.copy_(logits.log_softmax(1))
        values, tokens = logits.max(1, keepdim=True) if count == 1 else logits.topk(count)
        return values, tokens
