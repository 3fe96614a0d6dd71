"""The memory layouts that Python and the compiled kernels must agree on. It imports nothing, so that both can."""

SELF_PAGE_ROWS = 16
CROSS_PAGE_ROWS = 128

# A block table's rows, all int64.
SPAN_FIELDS = 4  # page, first row, rows, repeats
GROUP_FIELDS = 4  # first query, queries, first span, spans

# The CPU's int8 matrix product.
TILE_ROWS = 6  # multiplied at once: six rows of sums, one row of weights and a broadcast fill the registers
ROW_SCALE_BYTES = 64  # after each quantised row of activations: its scale and offset
NARROW_DEPTH = 16  # bytes of a row whose products are summed in 16 bits, on targets that have narrow sums
PREFETCH_BYTES = 2048  # how far ahead of the product a tile is fetched
GELU, SILU, RELU = 1, 2, 3  # the activation after it; 0 is none

# The int64 words of the CPU's tables.
PROJECTION_FIELDS = 8  # the norm's gain, shift and epsilon, tiles, columns, inputs, outputs, activation
FORBIDDEN_RANGES = 4  # the most that a token mask has
MASK_FIELDS = 4 + 2 * FORBIDDEN_RANGES  # suppressed tokens and their count, the favoured range, the forbidden ones

# The CPU thread pool's shared state, in int64 words. The two counters have a cache line each.
UNCLAIMED, FUNCTION, ARGUMENTS, COUNT, UNFINISHED = 0, 1, 2, 3, 16
POOL_STATE_WORDS = 32


def narrow_bound(max_activation: int) -> float:
    """Return what the numbers of one sign that share a 16-bit sum may add up to, before they are rounded.

    In each `NARROW_DEPTH` bytes of a tile's column, one sum takes the first pair of every four, and another the second.
    """
    most_rounding = 0.5 * NARROW_DEPTH / 2
    return (2**15 - 1) // max_activation - most_rounding


def int8_head_offsets(depth: int) -> tuple[int, int, int, int, int, int]:
    """Return the byte at which each part of one head of an int8 page ends. `depth` is the padded head size.

    keys          tiles of LANES rows, each [depth / 4, LANES, 4] int8
    values        tiles of LANES channels, each [CROSS_PAGE_ROWS / 4, LANES, 4] int8
    key scales    [CROSS_PAGE_ROWS] float32
    key sums      [CROSS_PAGE_ROWS] float32: of each key's quantised values
    key centre    [depth] float32: the page's mean key, taken out first because it would use up most of the range
    value scales  [depth] float32
    """
    keys = CROSS_PAGE_ROWS * depth
    values = 2 * keys
    key_scales = values + 4 * CROSS_PAGE_ROWS
    key_sums = key_scales + 4 * CROSS_PAGE_ROWS
    key_centre = key_sums + 4 * depth
    return keys, values, key_scales, key_sums, key_centre, key_centre + 4 * depth
