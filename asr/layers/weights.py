"""From a checkpoint's tensors to layers for one back end."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from asr.kernels.reference import Kernels, Matrix, Norm
from asr.layers.checkpoint import Checkpoint


class Linear:
    def __init__(self, kernels: Kernels, matrix: Matrix) -> None:
        self.kernels = kernels
        self.matrix = matrix

    def __call__(
        self, rows: Tensor, norm: Norm | None = None, gelu: bool = False, residual: Tensor | None = None
    ) -> Tensor:
        return self.kernels.linear(rows, self.matrix, norm, gelu, residual)


class Weights:
    """Whatever is slow to make goes into `prepared`. Given that again, a model starts without making it."""

    def __init__(self, checkpoint: Checkpoint, kernels: Kernels, prepared: dict[str, Tensor]) -> None:
        self.checkpoint = checkpoint
        self.kernels = kernels
        self.prepared = prepared

    def remember(self, names: Sequence[str], make: Callable[[], Sequence[Tensor]]) -> list[Tensor]:
        if names[0] not in self.prepared:
            self.prepared.update(zip(names, make(), strict=True))
        return [self.prepared[name] for name in names]

    def _converted(self, names: Sequence[str], make: Callable[[], Sequence[Tensor]]) -> Sequence[Tensor]:
        # Float weights are no quicker to read from a second copy.
        return self.remember(names, make) if self.kernels.quantised else make()

    def _read(self, name: str, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return self.checkpoint.tensor(name, *shape).to(dtype, copy=True, memory_format=torch.contiguous_format)

    def tensor(self, name: str, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return self._converted([name], lambda: [self._read(name, *shape, dtype=dtype)])[0]

    def embedding(self, name: str, rows: int, width: int) -> Tensor:
        """A table to look rows up in. Beside int8 layers, 16 bits are plenty."""
        dtype = torch.float16 if self.kernels.quantised else torch.float32
        return self.tensor(f"{name}.weight", rows, width, dtype=dtype)

    def norm(self, name: str, width: int, epsilon: float = 1e-5) -> Norm:
        return Norm(self.tensor(f"{name}.weight", width), self.tensor(f"{name}.bias", width), epsilon)

    def linear(self, *names: str, inputs: int, outputs: int, unbiased: Sequence[str] = ()) -> Linear:
        """Layers that read the same rows, fused into one: `outputs` each, side by side."""

        def read() -> tuple[Tensor, Tensor]:
            weights = [self._read(f"{name}.weight", outputs, inputs) for name in names]
            biases = [
                torch.zeros(outputs) if name in unbiased else self._read(f"{name}.bias", outputs) for name in names
            ]
            return torch.cat(weights) if len(names) > 1 else weights[0], torch.cat(biases)

        return self._pack(names[0], outputs * len(names), read)

    def convolution(self, name: str, *, inputs: int, outputs: int, taps: int) -> Linear:
        """A 1-D convolution, as a linear layer over `taps` neighbouring rows laid end to end."""

        def read() -> tuple[Tensor, Tensor]:
            weight = self._read(f"{name}.weight", outputs, inputs, taps)
            return weight.transpose(1, 2).flatten(1), self._read(f"{name}.bias", outputs)

        return self._pack(name, outputs, read)

    def tied_head(self, name: str, table: Tensor) -> Linear:
        """The output layer that shares its weight with an embedding table."""
        return self._pack(name, len(table), lambda: (table.float(), torch.zeros(len(table))))

    def _pack(self, name: str, outputs: int, read: Callable[[], tuple[Tensor, Tensor]]) -> Linear:
        names = [f"{name}.packed_weight", f"{name}.packed_bias"]
        weight, bias = self._converted(names, lambda: self.kernels.pack(*read()))
        return Linear(self.kernels, Matrix(weight, bias, outputs))
