"""The last step of a linear layer, in int8 or float32."""

from asr.kernels.cpu.source.intrinsics import inline
from asr.kernels.cpu.source.vectors import Vector, load, store


@inline
def store_output(values: Vector, row: int, column: int, outputs: int, destination: tuple) -> None:
    """Add the residual, if there is one, to some outputs of a row, and write them."""
    residual, residual_columns, out = destination
    at = row * outputs + column
    if residual_columns == outputs:
        values = values + load(residual + at, outputs - column)
    elif residual_columns:
        values = values + residual[row]
    store(out + at, values, outputs - column)
