"""Clips that go through an encoder at once, padded to one length and laid end to end: [clips * rows, width]."""

from collections.abc import Sequence
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from asr.kernels.pages import Repeated
from asr.kernels.reference import Kernels
from asr.layers.transformer import EncoderAttention

# Those that take a mask. Not cuDNN, which would compile a kernel for every new length.
_MASKED_AT_ANY_LENGTH = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
WIDEST_GPU_HEAD = 128  # in float32, the paged kernel's tiles for a wider one outgrow most cards' shared memory


class Attend(Protocol):
    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Each [clips * rows, heads, head_dim] -> [clips * rows, heads * head_dim]."""


class Padding:
    """Which rows are no clip's own. Attention and convolutions ask, since only they mix rows."""

    def __init__(self, kernels: Kernels, lengths: Sequence[int]) -> None:
        self.kernels = kernels
        self.lengths = lengths
        self.clips, self.rows = len(lengths), max(lengths)
        self.is_padding: Tensor | None = None  # [clips, rows], if there is any
        if min(lengths) < self.rows:
            self.is_padding = kernels.upload(torch.arange(self.rows) >= torch.tensor(lengths)[:, None])

    def by_clip(self, rows: Tensor) -> Tensor:
        """[clips * rows, ...] -> [clips, rows, ...]."""
        return rows.view(self.clips, self.rows, *rows.shape[1:])

    def zeroed(self, rows: Tensor) -> Tensor:
        """Return [clips, rows, width] with zeros for the padding, as a convolution finds beyond a lone clip's end."""
        by_clip = self.by_clip(rows)
        return by_clip if self.is_padding is None else by_clip.masked_fill(self.is_padding[:, :, None], 0)

    def attention(self, heads: int, head_dim: int, repeated: Sequence[Repeated] = ()) -> Attend:
        """Return attention in both directions, within each clip. `repeated` is for each clip, if any has such rows."""
        needs_torch = self.kernels.on_gpu and (repeated or head_dim > WIDEST_GPU_HEAD)
        if self.clips == 1 and not needs_torch:
            return EncoderAttention(self.kernels, heads, head_dim, self.rows, repeated[0] if repeated else Repeated())
        mask = None if self.is_padding is None else ~self.is_padding[:, None, None]
        if any(each.rows for each in repeated):
            mask = self.kernels.upload(self._log_repeats(repeated))[:, None, None]

        def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            queries, keys, values = (self.by_clip(each).transpose(1, 2) for each in (queries, keys, values))
            with sdpa_kernel(_MASKED_AT_ANY_LENGTH):
                attended = F.scaled_dot_product_attention(queries, keys, values, attn_mask=mask)
            return attended.transpose(1, 2).flatten(2).flatten(0, 1).contiguous()

        return attend

    def _log_repeats(self, repeated: Sequence[Repeated]) -> Tensor:
        """Return what to add to the scores of each clip's keys: [clips, rows]."""
        counts = torch.zeros(self.clips, self.rows)
        for own, length, (rows, repeats) in zip(counts, self.lengths, repeated, strict=True):
            own[:length] = 1
            own[length - rows : length] = repeats
        return counts.log().to(self.kernels.dtype)
