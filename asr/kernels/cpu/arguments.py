"""Tensors as the addresses, strides and counts that the compiled kernels take."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from asr.kernels.layout import GELU, RELU, SILU
from asr.kernels.pages import BlockTable
from asr.kernels.reference import Filters, Projection

ACTIVATION_CODES = {None: 0, "gelu": GELU, "silu": SILU, "relu": RELU}


def of_rows(tensor: Tensor) -> tuple[int, int]:
    """Return the address and row stride of float32 [rows, ..., width]. Only the rows may lie apart."""
    strides = tensor.stride()
    assert tensor.dtype == torch.float32 and strides[-1] == 1
    assert len(strides) == 2 or tensor.shape[1] == 1 or strides[1] == tensor.shape[2]
    return tensor.data_ptr(), strides[0]


def of_pages(pages: Tensor) -> tuple[int, int, int, int]:
    """Return the address, page stride, head stride and head count of one layer's pages."""
    head_axis = 1 if pages.dtype == torch.uint8 else 2
    return pages.data_ptr(), pages.stride(0), pages.stride(head_axis), pages.shape[head_axis]


def of_block_table(block_table: BlockTable) -> tuple[int, int, int]:
    return block_table.groups.data_ptr(), block_table.groups.shape[0], block_table.spans.data_ptr()


def of_layered_pages(layers: Sequence[Tensor]) -> tuple[int, ...]:
    """Return the first layer's `of_pages`, and the bytes from one layer to the next."""
    return *of_pages(layers[0]), layers[1 % len(layers)].data_ptr() - layers[0].data_ptr()


def of_filters(filters: Filters) -> tuple[int, int]:
    assert filters.taps.is_contiguous()
    return filters.taps.data_ptr(), 0 if filters.bias is None else filters.bias.data_ptr()


def of_projection(projection: Projection, inputs: int) -> tuple[int, ...]:
    matrix, norm, activation = projection
    epsilon_bits = int(np.float64(norm.epsilon if norm else 0).view(np.int64))
    normalising = (norm.gain.data_ptr(), norm.shift.data_ptr(), epsilon_bits) if norm else (0, 0, 0)
    product = matrix.weight.data_ptr(), matrix.bias.data_ptr(), inputs, matrix.outputs
    return *normalising, *product, ACTIVATION_CODES[activation]


def of_residual(residual: Tensor | None, out: Tensor) -> tuple[int, int]:
    """Return the address and column count of what is added to `out`: a column for each of its own, one, or none."""
    if residual is None:
        return 0, 0
    assert residual.is_contiguous() and residual.shape in (out.shape, (out.shape[0], 1))
    return residual.data_ptr(), residual.shape[1]
