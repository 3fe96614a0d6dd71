"""Triton kernels that write and read pages in place.

A page of one layer is [2, kv heads, PAGE_ROWS, HEAD_DIM]: keys, then values. Block tables are int64, so an offset
into an arena of many gigabytes is computed in 64 bits. `WIDE_DIM` is `HEAD_DIM` rounded up to what a tile may be.
"""

import triton
import triton.language as tl

from asr.kernels import layout

SPAN = tl.constexpr(layout.SPAN_FIELDS)
GROUP = tl.constexpr(layout.GROUP_FIELDS)
TILE_QUERIES = tl.constexpr(16)  # the fewest that a matrix product takes
TILE_KEYS = tl.constexpr(64)
TILE_SPANS = tl.constexpr(128)
MAX_SPLITS = tl.constexpr(16)
LOWEST = tl.constexpr(-1e30)  # stands for minus infinity, whose difference from itself is not a number


@triton.jit
def write(
    pages: tl.tensor,
    spans: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    page_stride: tl.tensor,
    key_stride: tl.tensor,
    value_stride: tl.tensor,
    PAGE_ROWS: tl.constexpr,
    HEAD_DIM: tl.constexpr,
    WIDE_DIM: tl.constexpr,
) -> None:
    """Store keys and values, one head of one span in each program. The grid is (spans, kv heads)."""
    span, head, kv_heads = tl.program_id(0), tl.program_id(1), tl.num_programs(1)
    earlier_rows = tl.zeros([TILE_SPANS], tl.int64)
    for start in range(0, span, TILE_SPANS):
        earlier = start + tl.arange(0, TILE_SPANS)
        earlier_rows += tl.load(spans + SPAN * earlier + 2, mask=earlier < span, other=0)
    own_span = spans + SPAN * span
    page, first_row, rows = tl.load(own_span), tl.load(own_span + 1), tl.load(own_span + 2)

    row, dim = tl.arange(0, PAGE_ROWS)[:, None], tl.arange(0, WIDE_DIM)[None, :]
    inside = (row < rows) & (dim < HEAD_DIM)
    source_row, column = tl.sum(earlier_rows, 0) + row, head * HEAD_DIM + dim
    target = pages + page * page_stride + (head * PAGE_ROWS + first_row + row) * HEAD_DIM + dim
    tl.store(target, tl.load(keys + source_row * key_stride + column, mask=inside), mask=inside)
    target += kv_heads * PAGE_ROWS * HEAD_DIM
    tl.store(target, tl.load(values + source_row * value_stride + column, mask=inside), mask=inside)


@triton.jit(do_not_specialize=["shared_heads", "causal", "splits"])
def attend(
    out: tl.tensor,  # [queries, heads, HEAD_DIM]
    parts: tl.tensor,  # [queries, heads, splits, HEAD_DIM + 1]: a split's result, and the logarithm of its weight
    queries: tl.tensor,
    pages: tl.tensor,
    groups: tl.tensor,
    spans: tl.tensor,
    query_stride: tl.tensor,
    page_stride: tl.tensor,
    shared_heads: tl.tensor,  # query heads for each KV head
    causal: tl.tensor,
    splits: tl.tensor,
    PAGE_ROWS: tl.constexpr,
    HEAD_DIM: tl.constexpr,
    WIDE_DIM: tl.constexpr,
) -> None:
    """Attend over one split of one group's pages for one KV head, reading it once for a whole tile of queries.

    So beams, and heads that share a KV head, share the reading. The grid is (groups * splits, kv heads, tiles). Its
    programs take a group's tiles in turn, so any number of them will do.
    """
    group, split = groups + GROUP * (tl.program_id(0) // splits), tl.program_id(0) % splits
    kv_head, kv_heads = tl.program_id(1), tl.num_programs(1)
    first_query, count = tl.load(group).to(tl.int32), tl.load(group + 1).to(tl.int32)
    own_spans, span_count = spans + SPAN * tl.load(group + 2), tl.load(group + 3).to(tl.int32)

    # A slot is a row of a span's page, whether or not the span covers it.
    last_span = own_spans + SPAN * (span_count - 1)
    last_stop = tl.load(last_span + 1, mask=count > 0, other=0) + tl.load(last_span + 2, mask=count > 0, other=0)
    slots = (span_count - 1) * PAGE_ROWS + last_stop.to(tl.int32)
    dim = tl.arange(0, WIDE_DIM)[None, :]

    for tile in range(tl.program_id(2), tl.cdiv(count * shared_heads, TILE_QUERIES), tl.num_programs(2)):
        pair = tile * TILE_QUERIES + tl.arange(0, TILE_QUERIES)
        query, head = pair // shared_heads, kv_head * shared_heads + pair % shared_heads
        wanted = (query < count)[:, None] & (dim < HEAD_DIM)
        sources = (first_query + query) * query_stride + head * HEAD_DIM
        query_tile = tl.load(queries + sources[:, None] + dim, mask=wanted, other=0.0)
        visible_slots = slots - causal * (count - 1 - query)

        # The softmax is kept as it goes: the best score so far, and sums that are weighted relative to it.
        best = tl.full([TILE_QUERIES], LOWEST, tl.float32)
        total = tl.zeros([TILE_QUERIES], tl.float32)
        weighted = tl.zeros([TILE_QUERIES, WIDE_DIM], tl.float32)
        for start in range(split * TILE_KEYS, slots, splits * TILE_KEYS):
            slot = start + tl.arange(0, TILE_KEYS)
            span, row = own_spans + SPAN * (slot // PAGE_ROWS), slot % PAGE_ROWS
            page = tl.load(span, mask=slot < slots, other=0)
            first_row = tl.load(span + 1, mask=slot < slots, other=0)
            covered = (row >= first_row) & (row < first_row + tl.load(span + 2, mask=slot < slots, other=0))
            repeats = tl.load(span + 3, mask=slot < slots, other=1).to(tl.float32)
            # Other rows hold rubbish, which even a weight of zero would let through.
            stored = covered[:, None] & (dim < HEAD_DIM)
            places = pages + (page * page_stride + (kv_head * PAGE_ROWS + row) * HEAD_DIM)[:, None] + dim
            keys = tl.load(places, mask=stored, other=0.0)
            values = tl.load(places + kv_heads * PAGE_ROWS * HEAD_DIM, mask=stored, other=0.0)

            scores = tl.dot(query_tile, tl.trans(keys), input_precision="ieee") * HEAD_DIM**-0.5
            scores += tl.log(repeats)[None, :]
            scores = tl.where(covered[None, :] & (slot[None, :] < visible_slots[:, None]), scores, float("-inf"))
            new_best = tl.maximum(best, tl.max(scores, 1))
            weights, fade = tl.exp(scores - new_best[:, None]), tl.exp(best - new_best)
            total = total * fade + tl.sum(weights, 1)
            weighted = weighted * fade[:, None] + tl.dot(weights.to(values.dtype), values, input_precision="ieee")
            best = new_best

        total = tl.maximum(total, 1.0)  # the best score weighs 1, so this only changes a split that saw nothing
        attended = weighted / total[:, None]
        output = (first_query + query) * kv_heads * shared_heads + head
        if splits == 1:
            tl.store(out + output[:, None] * HEAD_DIM + dim, attended.to(out.dtype.element_ty), mask=wanted)
        else:
            part = parts + (output * splits + split) * (HEAD_DIM + 1)
            tl.store(part[:, None] + dim, attended, mask=wanted)
            tl.store(part + HEAD_DIM, best + tl.log(total), mask=query < count)


@triton.jit(do_not_specialize=["splits"])
def join(out: tl.tensor, parts: tl.tensor, splits: tl.tensor, HEAD_DIM: tl.constexpr, WIDE_DIM: tl.constexpr) -> None:
    """Average the splits of one head of one query, by their weights. The grid is (queries * heads,)."""
    output, split, dim = tl.program_id(0), tl.arange(0, MAX_SPLITS), tl.arange(0, WIDE_DIM)
    part = parts + (output * splits + split) * (HEAD_DIM + 1)
    logarithms = tl.load(part + HEAD_DIM, mask=split < splits, other=LOWEST)
    weights = tl.exp(logarithms - tl.max(logarithms, 0))
    results = tl.load(part[:, None] + dim[None, :], mask=(split < splits)[:, None] & (dim < HEAD_DIM)[None, :], other=0)
    joined = tl.sum(results * weights[:, None], 0) / tl.sum(weights, 0)
    tl.store(out + output * HEAD_DIM + dim, joined.to(out.dtype.element_ty), mask=dim < HEAD_DIM)
