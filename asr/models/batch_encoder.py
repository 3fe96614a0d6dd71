"""An encoder that takes one clip or several through the same layers."""

from abc import abstractmethod
from collections.abc import Callable, Sequence

from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asr.contract.network import Encoder, Layerwise, run_to_end
from asr.kernels.reference import Kernels
from asr.layers.padding import Padding

LEAST_FILL = 2 / 3  # of the longest clip of a batch; a shorter one would be too much padding


class BatchingEncoder(Encoder):
    """Each clip becomes rows on its own. Clips of about one length then share the layers, where the work is."""

    kernels: Kernels

    @abstractmethod
    def embed(self, samples: Tensor) -> Layerwise:
        """One clip's samples -> the first layer's input, [rows, width]."""

    @abstractmethod
    def run_layers(self, rows: Tensor, padding: Padding) -> Layerwise:
        """[clips * rows, width] -> [clips * rows, hidden_size]. No clip's rows may depend on the padding."""

    def encode_layerwise(self, samples: Tensor, sparse_padding: bool) -> Layerwise:
        rows = yield from self.embed(samples)
        return (yield from self.run_layers(rows, Padding(self.kernels, [len(rows)])))

    def encode_batch(self, clips: Sequence[tuple[Tensor, bool]]) -> list[Tensor]:
        inputs = [run_to_end(self.embed(samples)) for samples, _ in clips]
        return encode_by_length(self.kernels, inputs, lambda rows, padding, _: self.run_layers(rows, padding))


def encode_by_length(
    kernels: Kernels, inputs: Sequence[Tensor], run_layers: Callable[[Tensor, Padding, list[int]], Layerwise]
) -> list[Tensor]:
    """Return each clip's output. `run_layers` gets a batch's padded rows, and which of the inputs it holds."""
    lengths = [len(rows) for rows in inputs]
    outputs: dict[int, Tensor] = {}
    left = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    while left:
        batch = [index for index in left if lengths[index] >= LEAST_FILL * lengths[left[0]]]
        padding = Padding(kernels, [lengths[index] for index in batch])
        rows = pad_sequence([inputs[index] for index in batch], batch_first=True).flatten(0, 1)
        outputs.update(zip(batch, padding.by_clip(run_to_end(run_layers(rows, padding, batch))), strict=True))
        left = left[len(batch) :]
    return [outputs[index][:length] for index, length in enumerate(lengths)]
