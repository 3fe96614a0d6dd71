"""From a checkpoint's tensors to layers for one back end."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from asr.kernels.reference import Activation, Kernels, Matrix, Norm
from asr.layers.checkpoint import Checkpoint, Readers


class Linear:
    def __init__(self, kernels: Kernels, matrix: Matrix) -> None:
        self.kernels = kernels
        self.matrix = matrix

    def __call__(
        self, rows: Tensor, norm: Norm | None = None, activation: Activation = None, residual: Tensor | None = None
    ) -> Tensor:
        return self.kernels.linear(rows, self.matrix, norm, activation, residual)

    def feeding_attention(self) -> "Linear":
        """Return the same layer for products that go straight to attention, and so may stay in 16 bits."""
        return Linear(self.kernels, self.matrix._replace(feeds_attention=True))


class Weights:
    """Builds layers from a checkpoint. What is slow to make goes into `prepared`, which a later start can reuse."""

    def __init__(self, checkpoint: Checkpoint, kernels: Kernels, prepared: dict[str, Tensor]) -> None:
        self.checkpoint = checkpoint
        self.kernels = kernels
        self.prepared = prepared

    def reading(self, readers: Readers) -> "Weights":
        """Return the same folder and back end with other tensors: from other files, renamed or derived."""
        return Weights(Checkpoint(self.checkpoint.folder, readers), self.kernels, self.prepared)

    def cached(self, names: Sequence[str], make: Callable[[], Sequence[Tensor]]) -> list[Tensor]:
        """Return the prepared tensors of these names, calling `make` if they are not there yet."""
        if names[0] not in self.prepared:
            self.prepared.update(zip(names, make(), strict=True))
        return [self.prepared[name] for name in names]

    def _converted(self, names: Sequence[str], make: Callable[[], Sequence[Tensor]]) -> Sequence[Tensor]:
        # Float weights are no quicker to read from a second copy.
        return self.cached(names, make) if self.kernels.quantised else make()

    def _read(self, name: str, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return self.checkpoint.tensor(name, *shape).to(dtype, copy=True, memory_format=torch.contiguous_format)

    def tensor(self, name: str, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return self.kernels.upload(self._converted([name], lambda: [self._read(name, *shape, dtype=dtype)])[0])

    def embedding(self, name: str, rows: int, hidden_size: int) -> Tensor:
        """Load an embedding table. Beside int8 layers, 16 bits are plenty."""
        dtype = torch.float16 if self.kernels.quantised else self.kernels.dtype
        return self.tensor(f"{name}.weight", rows, hidden_size, dtype=dtype)

    def is_bfloat16(self, name: str) -> bool:
        return name in self.checkpoint and self.checkpoint.tensors[name]().dtype == torch.bfloat16

    def table(self, name: str, shape: Sequence[int], derive: Callable[[Tensor], Tensor]) -> Tensor:
        """Load a table that is computed from a tensor. Beside int8 layers, 16 bits are plenty."""
        dtype = torch.float16 if self.kernels.quantised else self.kernels.dtype
        [table] = self._converted([f"{name}.table"], lambda: [derive(self._read(name, *shape)).to(dtype)])
        return self.kernels.upload(table)

    def norm(self, name: str, hidden_size: int, epsilon: float = 1e-5) -> Norm:
        return Norm(self.tensor(f"{name}.weight", hidden_size), self.tensor(f"{name}.bias", hidden_size), epsilon)

    def linear(
        self, *names: str, inputs: int, outputs: int | Sequence[int], unbiased: Sequence[str] = (), scale: float = 1
    ) -> Linear:
        """Load layers that read the same rows, fused into one: `outputs` each, side by side, times `scale`."""
        layers = dict(zip(names, [outputs] * len(names) if isinstance(outputs, int) else outputs, strict=True))

        def read() -> tuple[Tensor, Tensor]:
            weights = [self._read(f"{name}.weight", count, inputs) for name, count in layers.items()]
            biases = [self._bias(name, each, name not in unbiased) for name, each in zip(names, weights, strict=True)]
            weight, bias = torch.cat(weights) if len(names) > 1 else weights[0], torch.cat(biases)
            return (weight, bias) if scale == 1 else (weight.mul_(scale), bias.mul_(scale))

        return self._pack(names[0], sum(layers.values()), read)

    def depthwise_taps(self, name: str, channels: int, *taps: int) -> Tensor:
        """Load a depthwise convolution's weight as [*taps, channels]."""
        return self.tensor(f"{name}.weight", channels, 1, *taps)[:, 0].movedim(0, -1).contiguous()

    def convolution(
        self, name: str, *, inputs: int, outputs: int, taps: int, biased: bool = True, axes: int = 1
    ) -> Linear:
        """Load a convolution as a linear layer over its neighbouring rows laid end to end: `taps` on each axis."""

        def read() -> tuple[Tensor, Tensor]:
            weight = self._read(f"{name}.weight", outputs, inputs, *[taps] * axes).flatten(2)
            return weight.transpose(1, 2).flatten(1), self._bias(name, weight, biased)

        return self._pack(name, outputs, read)

    def lstm_gates(self, name: str, layer: int, size: int) -> Linear:
        """Load a layer of torch's LSTM as one product: its input beside its hidden state, to its four gates."""

        def read() -> tuple[Tensor, Tensor]:
            weights = [self._read(f"{name}.weight_{part}_l{layer}", 4 * size, size) for part in ("ih", "hh")]
            biases = [self._read(f"{name}.bias_{part}_l{layer}", 4 * size) for part in ("ih", "hh")]
            return torch.cat(weights, dim=1), biases[0] + biases[1]

        return self._pack(f"{name}.{layer}", 4 * size, read)

    def tied_head(self, name: str, table: Tensor) -> Linear:
        """Return the output layer that shares its weight with an embedding table."""
        return self._pack(name, len(table), lambda: (table.to(self.kernels.dtype), self._bias(name, table, False)))

    def _bias(self, name: str, weight: Tensor, biased: bool) -> Tensor:
        return self._read(f"{name}.bias", len(weight)) if biased else torch.zeros(len(weight), device=weight.device)

    def _pack(self, name: str, outputs: int, read: Callable[[], tuple[Tensor, Tensor]]) -> Linear:
        names = [f"{name}.packed_weight", f"{name}.packed_bias"]
        weight, bias = self._converted(names, lambda: self.kernels.pack(*read()))
        return Linear(self.kernels, Matrix(weight, bias, outputs))
