"""The networks that the engine runs."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence

from torch import Tensor

from asr.kernels.attention import PagedAttention
from asr.kernels.pages import KVShape, Repeated

AUDIO_ROW = -1  # in a prompt, stands for the clip's next encoder row

Layerwise = Generator[None, None, Tensor]  # a forward pass that pauses between layers, and returns its output


def run_to_end(forward_pass: Layerwise) -> Tensor:
    while True:
        try:
            next(forward_pass)
        except StopIteration as finished:
            return finished.value


class Encoder(ABC):
    hidden_size: int
    max_samples: int  # the longest clip, at 16 kHz

    @abstractmethod
    def rows(self, samples: int, sparse_padding: bool) -> int:
        """Return how many rows `encode` returns for a clip of this length."""

    def repeated_rows(self, samples: int, sparse_padding: bool) -> Repeated:
        """Return which of those stand for several. An encoder that pads to a whole window may sample its padding."""
        return Repeated()

    @abstractmethod
    def encode_layerwise(self, samples: Tensor, sparse_padding: bool) -> Layerwise:
        """16 kHz samples in [-1, 1] -> [rows, hidden_size]. At each `yield` the engine may run more urgent work."""

    def encode(self, samples: Tensor, sparse_padding: bool) -> Tensor:
        return run_to_end(self.encode_layerwise(samples, sparse_padding))

    def encode_batch(self, clips: Sequence[tuple[Tensor, bool]]) -> list[Tensor]:
        """Return `encode` for each pair of arguments. A GPU takes several, which an encoder can run at once."""
        return [self.encode(samples, sparse_padding) for samples, sparse_padding in clips]


class Decoder(ABC):
    """Audio reaches a decoder as `AUDIO_ROW`s in its prompt, or through cross-attention if it has a `cross_kv`.

    On a GPU, `embed_input_ids` and `forward` are recorded once and replayed, so they must not read a tensor's values.
    """

    kv: KVShape
    cross_kv: KVShape | None = None
    vocab_size: int
    max_positions: int
    float16_safe = True  # whether its keys and values may be kept in float16

    @abstractmethod
    def embed_input_ids(self, input_ids: Tensor, positions: Tensor, audio_rows: Tensor | None) -> Tensor:
        """[tokens] -> [tokens, hidden_size]. `audio_rows` has a row for each `AUDIO_ROW` among the ids, in order."""

    @abstractmethod
    def forward(self, embeddings: Tensor, positions: Tensor, attention: PagedAttention) -> Tensor:
        """[tokens, hidden_size] -> hidden states [tokens, hidden_size]."""

    @abstractmethod
    def logits(self, hidden: Tensor) -> Tensor:
        """[rows, hidden_size] -> [rows, vocabulary]."""

    def project_audio(self, layer: int, audio_rows: Tensor) -> tuple[Tensor, ...]:
        """Return one layer's cross-attention keys and values, each [rows, heads, head_dim]."""
        raise NotImplementedError(f"{type(self).__name__} has a cross_kv, so it must define project_audio")


class Transducer(ABC):
    """At each encoder row it emits a token or a blank, and moves on by a duration: TDT, RNN-T, or CTC.

    All that it remembers of earlier tokens is a state of fixed size, so it needs no KV cache.
    """

    vocab_size: int  # with the blank
    blank: int  # also the first input
    durations: Sequence[int]  # in rows. If there are several, a logit for each follows those of the tokens
    row_seconds: float
    state_size: int
    max_tokens_per_row = 10
    merges_repeats = False  # whether the same token in the next row is still the one token, as in CTC

    @abstractmethod
    def embed_input_ids(self, input_ids: Tensor) -> Tensor:
        """[sequences] -> [sequences, hidden_size]."""

    @abstractmethod
    def predict(self, embeddings: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        """Return the predictions, and the next states. `states` is [sequences, state_size], and zeros at first."""

    @abstractmethod
    def joint(self, audio_rows: Tensor, predictions: Tensor) -> Tensor:
        """Return the logits of each audio row with the prediction beside it: [rows, tokens and durations]."""
