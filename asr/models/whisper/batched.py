"""Whisper's encoder for a GPU, which takes clips of about one length at once."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.rnn import pad_sequence

from asr.contract.network import Layerwise, run_to_end
from asr.models.batching import by_length
from asr.models.whisper.network import WhisperEncoder

# Not cuDNN, which would compile a kernel for every new length.
ANY_LENGTH = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def _attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Each [clips, rows, heads, head_dim] -> [clips * rows, hidden_size]."""
    attended = F.scaled_dot_product_attention(queries.transpose(1, 2), keys.transpose(1, 2), values.transpose(1, 2))
    return attended.transpose(1, 2).flatten(2).flatten(0, 1)


class BatchedEncoder(WhisperEncoder):
    """Encodes clips padded to one length, each with the result that it would get alone.

    Beyond its own rows a clip attends to the stored silence, never to its padding, so no mask is needed. A layer's
    silence is [2, window rows, heads, head_dim].
    """

    def encode_layerwise(self, samples: Tensor, use_silence_cache: bool) -> Layerwise:
        yield from ()  # a GPU's pass is too short to be worth interrupting
        return self.encode_batch([(samples, use_silence_cache)])[0]

    def encode_batch(self, clips: Sequence[tuple[Tensor, bool]]) -> list[Tensor]:
        rows = [self.rows(len(samples), use_silence_cache) for samples, use_silence_cache in clips]
        outputs: dict[int, Tensor] = {}
        for batch in by_length(rows, unmixed=self.window_rows):
            samples = pad_sequence([clips[index][0] for index in batch], batch_first=True)
            outputs.update(zip(batch, self._encode_padded(samples, [rows[index] for index in batch]), strict=True))
        return [outputs[index][:count] for index, count in enumerate(rows)]

    def _encode_padded(self, samples: Tensor, own_rows: list[int]) -> Tensor:
        """[clips, samples] -> [clips, rows of the first, hidden_size]."""
        clips, rows = len(own_rows), own_rows[0]
        features = self._features_for(samples, rows)

        def attend_within_clips(layer: int, *projected: Tensor) -> Tensor:
            return _attend(*(each.unflatten(0, (clips, rows)) for each in projected))

        if rows == self.window_rows:
            return run_to_end(self._run(features, rows, attend_within_clips))
        is_own = self.kernels.upload(torch.arange(rows) < torch.tensor(own_rows)[:, None])[:, :, None, None]

        def whole_window(own: Tensor, silent: Tensor) -> Tensor:
            start = torch.where(is_own, own.unflatten(0, (clips, rows)), silent[:rows])
            return torch.cat([start, silent[rows:].expand(clips, -1, -1, -1)], dim=1)

        def attend(layer: int, queries: Tensor, *keys_values: Tensor) -> Tensor:
            windows = map(whole_window, keys_values, self.silent_layers[layer].unbind())
            return _attend(queries.unflatten(0, (clips, rows)), *windows)

        with sdpa_kernel(ANY_LENGTH):
            return run_to_end(self._run(features, rows, attend))

    def _encode_silence(self) -> list[Tensor]:
        layers: list[Tensor] = []

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            layers.append(torch.stack([keys, values]))
            return _attend(queries[None], keys[None], values[None])

        return [run_to_end(self._run(self._silent_features(), self.window_rows, attend)), *layers]
