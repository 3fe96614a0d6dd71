"""The two networks that the engine runs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor

from asr.kernels.pages import KVShape
from asr.kernels.step import PagedAttention

AUDIO_ROW = -1  # in a prompt, stands for the clip's next encoder row


class Encoder(ABC):
    width: int
    max_samples: int  # the longest clip, at 16 kHz
    # For an encoder that always reads a whole window: its output for silence, [rows, width]. It may then return only
    # a clip's first rows, and the decoder reads the rest from here.
    silence: Tensor | None = None

    @abstractmethod
    def rows(self, samples: int, approximate: bool) -> int:
        """How many rows `encode` returns for a clip of this length."""

    @abstractmethod
    def encode(self, samples: Tensor, approximate: bool) -> Tensor:
        """16 kHz samples in [-1, 1] -> [rows, width]."""

    def encode_batch(self, clips: Sequence[tuple[Tensor, bool]]) -> list[Tensor]:
        """`encode` for each pair of arguments. On a GPU there may be several, which an encoder can run at once."""
        return [self.encode(samples, approximate) for samples, approximate in clips]


class Decoder(ABC):
    """Audio reaches a decoder as `AUDIO_ROW`s in its prompt, or through cross-attention if it has a `cross_kv`.

    On a GPU, `embed_input_ids` and `forward` are recorded once and replayed, so they must not read a tensor's values.
    """

    kv: KVShape
    cross_kv: KVShape | None = None
    vocabulary: int
    max_positions: int
    float16_safe = True  # whether its keys and values may be kept in float16

    @abstractmethod
    def embed_input_ids(self, input_ids: Tensor, positions: Tensor, audio_rows: Tensor | None) -> Tensor:
        """[tokens] -> [tokens, width]. `audio_rows` has a row for each `AUDIO_ROW` among the ids, in order."""

    @abstractmethod
    def forward(self, embeddings: Tensor, positions: Tensor, attention: PagedAttention) -> Tensor:
        """[tokens, width] -> hidden states [tokens, width]."""

    @abstractmethod
    def logits(self, hidden: Tensor) -> Tensor:
        """[rows, width] -> [rows, vocabulary]."""

    def project_audio(self, layer: int, audio_rows: Tensor) -> tuple[Tensor, ...]:
        """One layer's cross-attention keys and values, each [rows, heads, head_dim]."""
        raise NotImplementedError(f"{type(self).__name__} has a cross_kv, so it must define project_audio")
