"""All layers of a decoder step in one call, made of the other kernels. Python would take longer than many of them."""

import numpy as np

from asr.kernels.cpu.source.float_pages import attend_float, write_float
from asr.kernels.cpu.source.int8_attention import attend_int8
from asr.kernels.cpu.source.intrinsics import Bytes, Floats, Longs, at_address, export, inline, view
from asr.kernels.cpu.source.linear import linear
from asr.kernels.layout import PROJECTION_FIELDS


@inline
def _project(step: tuple, index: int, rows: Floats, out: Floats, adds: bool) -> None:
    """Run one of the projections. With `adds`, what `out` holds is its residual."""
    thread_pool, projections, tokens, quantised = step
    fields = projections + index * PROJECTION_FIELDS
    norm = at_address(fields[0], np.float32), at_address(fields[1], np.float32), view(fields, np.float64)[2]
    matrix = at_address(fields[3], np.uint8), at_address(fields[4], np.float32)
    inputs, outputs, activation = fields[5], fields[6], fields[7]
    source, result = (rows, inputs, tokens, inputs), (outputs, activation, out, outputs * adds, out)
    linear(thread_pool, *source, *norm, quantised, *matrix, *result)


@export
def decoder_layers(
    thread_pool: Longs,
    projections: Longs,  # [layers, 6, PROJECTION_FIELDS], in the order of `DecoderLayerWeights`
    layers: int,
    hidden: Floats,  # [tokens, width]: the embeddings, and afterwards the hidden states
    tokens: int,
    width: int,
    quantised: Bytes,  # scratch for `linear`
    activations: Floats,  # scratch: [tokens, width], then [tokens, the widest projection]
    cross_queries: Floats,  # [layers, tokens, width], written
    is_float16: int,
    self_pages: Bytes,
    self_page_stride: int,
    self_head_stride: int,
    heads: int,
    self_layer_bytes: int,
    new_slots: Longs,
    slot_count: int,
    self_groups: Longs,
    self_group_count: int,
    self_spans: Longs,
    cross_pages: Bytes,
    cross_page_stride: int,
    cross_head_stride: int,
    cross_heads: int,
    cross_layer_bytes: int,
    cross_groups: Longs,
    cross_group_count: int,
    cross_spans: Longs,
    max_queries: int,
) -> None:
    step, head_dim = (thread_pool, projections, tokens, quantised), width // heads
    attended, wide = activations, activations + tokens * width
    self_table = self_groups, self_group_count, self_spans
    cross_table = cross_groups, cross_group_count, cross_spans
    for layer in range(layers):
        first = 6 * layer
        pages = self_pages + layer * self_layer_bytes, self_page_stride, self_head_stride, heads
        _project(step, first, hidden, wide, False)  # [tokens, (queries, keys, values), width]
        write_float(is_float16, *pages, new_slots, slot_count, wide + width, wide + 2 * width, 3 * width, head_dim)
        attend_float(thread_pool, wide, 3 * width, heads, head_dim, *pages, *self_table, 1, is_float16, attended)
        _project(step, first + 1, attended, hidden, True)

        pages = cross_pages + layer * cross_layer_bytes, cross_page_stride, cross_head_stride, cross_heads
        queries = cross_queries + layer * tokens * width
        _project(step, first + 2, hidden, queries, False)
        attend_int8(thread_pool, queries, width, heads, head_dim, *pages, *cross_table, max_queries, attended)
        _project(step, first + 3, attended, hidden, True)

        _project(step, first + 4, hidden, wide, False)
        _project(step, first + 5, wide, hidden, True)
