"""The decoder of FireRedASR-AED and FireRedLID, and how its beams end and rank."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from asr.contract.network import Decoder
from asr.kernels.pages import KVShape
from asr.layers.conformer import sinusoids
from asr.layers.decoder import AttentionNames, DecoderLayer, DecoderStack, load_cross_attention, load_self_attention
from asr.layers.transformer import FeedForward
from asr.layers.weights import Weights
from asr.sampling.params import BeamPolicy, Candidate, Hypothesis, SamplingParams


def _names(attention: str) -> AttentionNames:
    query, key, value, out = (f"{attention}.{part}" for part in ("w_qs", "w_ks", "w_vs", "fc"))
    return AttentionNames(f"{attention}_norm", query, key, value, out, unbiased=[key])


def _layer(weights: Weights, name: str, hidden_size: int, heads: int) -> DecoderLayer:
    return DecoderLayer(
        load_self_attention(weights, _names(f"{name}.self_attn"), hidden_size, heads),
        load_cross_attention(weights, _names(f"{name}.cross_attn"), hidden_size, heads),
        FeedForward(
            weights.norm(f"{name}.mlp_norm", hidden_size),
            weights.linear(f"{name}.mlp.w_1", inputs=hidden_size, outputs=4 * hidden_size),
            weights.linear(f"{name}.mlp.w_2", inputs=4 * hidden_size, outputs=hidden_size),
        ),
    )


class FireRedDecoder(DecoderStack, Decoder):
    """Its logits are divided by `smoothing`, as the makers do for searching and for confidence alike."""

    def __init__(
        self, weights: Weights, name: str, sizes: Mapping[str, Any], max_positions: int, smoothing: float
    ) -> None:
        hidden_size, heads = sizes["d_model"], sizes["n_head"]
        self.vocab_size, self.max_positions, self.smoothing = sizes["odim"], max_positions, smoothing
        self.kv = self.cross_kv = KVShape(sizes["n_layers_dec"], heads, hidden_size // heads)
        self.tokens = weights.embedding(f"{name}.tgt_word_emb", self.vocab_size, hidden_size)
        self.positions = weights.kernels.upload(sinusoids(torch.arange(max_positions), hidden_size))
        self.layers = [
            _layer(weights, f"{name}.layer_stack.{index}", hidden_size, heads) for index in range(self.kv.layers)
        ]
        self.final_norm = weights.norm(f"{name}.layer_norm_out", hidden_size)
        self.head = weights.tied_head(f"{name}.tgt_word_prj", self.tokens)

    def embed_input_ids(self, input_ids: Tensor, positions: Tensor, audio_rows: Tensor | None) -> Tensor:
        return self.positions[positions].add_(self.tokens[input_ids], alpha=self.tokens.shape[1] ** 0.5)

    def logits(self, hidden: Tensor) -> Tensor:
        return super().logits(hidden).div_(self.smoothing)


@dataclass(frozen=True)
class FireRedBeams(BeamPolicy):
    """A beam that ends keeps its place, until a better one takes it. The search is over when all have ended.

    `patience` scales how many must end, and adds places for them if need be.
    """

    length_penalty: float  # the default

    def select(
        self, candidates: list[Candidate], finished: list[Hypothesis], params: SamplingParams
    ) -> tuple[list[Candidate], bool]:
        endings_wanted = max(1, round(params.beam_size * params.patience))
        rivals: list[Hypothesis | Candidate] = [*finished, *candidates]
        placed = sorted(rivals, key=lambda rival: -rival.score)[: max(params.beam_size, endings_wanted)]
        finished[:] = [rival for rival in placed if isinstance(rival, Hypothesis)]
        extensions = [rival for rival in placed if isinstance(rival, Candidate)]
        endings = [each for each in extensions if each.token == params.rules.end_token]
        beams = [each for each in extensions if each.token != params.rules.end_token][: params.beam_size]
        return endings + beams, len(finished) + len(endings) >= endings_wanted

    def rank(self, hypothesis: Hypothesis, params: SamplingParams) -> float:
        length = 1 + len(hypothesis.tokens)  # the start token counts, and the end token does not
        penalty = self.length_penalty if params.length_penalty is None else params.length_penalty
        return hypothesis.score / ((5 + length) / 6) ** penalty
