"""An encoder that takes one clip or several through the same layers."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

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

    def encode_layerwise(self, samples: Tensor, use_silence_cache: bool) -> Layerwise:
        rows = yield from self.embed(samples)
        return (yield from self.run_layers(rows, Padding(self.kernels, [len(rows)])))

    def encode_batch(self, clips: Sequence[tuple[Tensor, bool]]) -> list[Tensor]:
        inputs = [run_to_end(self.embed(samples)) for samples, _ in clips]
        lengths = [len(rows) for rows in inputs]
        outputs: dict[int, Tensor] = {}
        for batch in by_length(lengths):
            padding = Padding(self.kernels, [lengths[index] for index in batch])
            rows = pad_sequence([inputs[index] for index in batch], batch_first=True).flatten(0, 1)
            outputs.update(zip(batch, padding.by_clip(run_to_end(self.run_layers(rows, padding))), strict=True))
        return [outputs[index][:length] for index, length in enumerate(lengths)]


def by_length(lengths: list[int], unmixed: int | None = None) -> Iterator[list[int]]:
    """Yield the clips of each batch, longest first. Those of the `unmixed` length keep to themselves."""
    left = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    while left:
        longest = lengths[left[0]]
        shortest = longest if longest == unmixed else LEAST_FILL * longest
        batch = [index for index in left if lengths[index] >= shortest]
        yield batch
        left = left[len(batch) :]
