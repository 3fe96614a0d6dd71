"""An LSTM's cell, which would take torch ten operations for each token."""

from asr.kernels.cpu.source.intrinsics import Floats, export, inline
from asr.kernels.cpu.source.vectors import LANES, Vector, gate, load, splat, store


@inline
def _tanh(x: Vector) -> Vector:
    return gate(splat(2), x * 2) - 1


@export
def step_lstm(
    gates: Floats,  # [sequences, (input, forget, candidate, output), size]
    cells: Floats,  # [sequences, size]
    cell_stride: int,
    sequences: int,
    size: int,
    next_hidden: Floats,  # [sequences, size]
    next_cells: Floats,
) -> None:
    for row in range(sequences):
        for at in range(0, size, LANES):
            own, left = gates + 4 * row * size + at, size - at
            kept = gate(load(cells + row * cell_stride + at, left), load(own + size, left))
            cell = kept + gate(_tanh(load(own + 2 * size, left)), load(own, left))
            store(next_cells + row * size + at, cell, left)
            store(next_hidden + row * size + at, gate(_tanh(cell), load(own + 3 * size, left)), left)
