"""Qwen3-Reranker as published, and converted to a sequence classifier. Both give the same score."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from asr.contract.pooling import Layout, PackedTexts, Part, PoolingFamily, PoolingTask, TextCapabilities
from asr.core.errors import ModelError
from asr.layers.checkpoint import Checkpoint
from asr.layers.packed import PackedAttention
from asr.layers.weights import Weights
from asr.models.qwen.config import QwenConfig
from asr.models.qwen.network import QwenBody
from asr.models.qwen.vocabulary import QwenVocabulary
from asr.models.sentence_settings import SentenceSettings

# The model reads longer inputs, but one is a single step, which all other work waits for. At this length the 0.6B
# model does about as much arithmetic as Whisper turbo's encoder does for a window.
MAX_TOKENS = 2048

# The words that the model was trained with.
SYSTEM = (
    "Judge whether the Document meets the requirements based on the Query and the Instruct provided. "
    'Note that the answer can only be "yes" or "no".'
)
DEFAULT_INSTRUCTION = "Given a web search query, retrieve relevant passages that answer the query"


class QwenReranker(PoolingFamily):
    gpu_dtypes = ("bfloat16",)

    @classmethod
    def recognises(cls, checkpoint: Checkpoint) -> bool:
        """Whether it is a Qwen3 and no embedder. Nothing in its files tells a reranker from the others."""
        is_qwen3 = checkpoint.settings("config.json").get("model_type") == "qwen3"
        return is_qwen3 and not SentenceSettings(checkpoint).pooling_file

    def __init__(self, weights: Weights, sparse_padding: bool) -> None:
        settings = weights.checkpoint.settings("config.json")
        config = QwenConfig.parse(settings)
        self.vocabulary = vocabulary = QwenVocabulary(weights.checkpoint)
        self.body = QwenBody(weights, config, "model.")
        self.verdict = self._verdict(weights, config, settings)
        self.answer = [
            *vocabulary.close_turn(),
            *vocabulary.open_turn("assistant"),
            *(token for name in ("<think>", "</think>") for token in self._control(name)),
        ]
        self.capabilities = TextCapabilities(
            tasks={"score": "sigmoid"},
            max_tokens=min(MAX_TOKENS, settings.get("max_position_embeddings", MAX_TOKENS)),
            vocab_size=config.vocab_size,
            hidden_size=config.hidden_size,
            takes_instruction=True,
        )

    def tokenise(self, texts: Sequence[str], part: Part) -> list[list[int]]:
        # With the spacing that the template puts around it, which merges with its first and last tokens.
        return [self.vocabulary.tokenise(f" {text}\n" if part == "query" else f" {text}") for text in texts]

    def layout(self, pair: bool, instruction: str | None) -> Layout:
        vocabulary = self.vocabulary
        system = [*vocabulary.open_turn("system", SYSTEM), *vocabulary.close_turn()]
        user = vocabulary.open_turn("user", f"<Instruct>: {instruction or DEFAULT_INSTRUCTION}\n<Query>:")
        return Layout(before=system + user, between=vocabulary.tokenise("<Document>:"), after=self.answer)

    def forward(self, texts: PackedTexts) -> Tensor:
        return self.body.forward(self.body.embed(texts.ids), texts.positions, PackedAttention(texts.lengths))

    def pool(self, task: PoolingTask, hidden: Sequence[Tensor]) -> Sequence[Tensor]:
        return (self.body.final_norm(torch.stack([rows[-1] for rows in hidden])) @ self.verdict.T).unbind()

    def _control(self, name: str) -> list[int]:
        return [self.vocabulary.controls[name], *self.vocabulary.tokenise("\n\n")]

    def _verdict(self, weights: Weights, config: QwenConfig, settings: dict[str, Any]) -> Tensor:
        """[1, hidden_size]. Its product with the last hidden state is the logit of yes less the logit of no."""
        if "ForSequenceClassification" in str(settings.get("architectures")):
            return weights.tensor("score.weight", 1, config.hidden_size)
        answers = self.vocabulary.tokenise("yes") + self.vocabulary.tokenise("no")
        if len(answers) != 2:
            raise ModelError(f"{weights.checkpoint.folder} holds no reranker: yes and no must be one token each")
        name = "model.embed_tokens.weight" if config.tied else "lm_head.weight"
        yes, no = weights.checkpoint.tensor(name, config.vocab_size, config.hidden_size)[answers].float()
        return weights.reading({"score.weight": (yes - no)[None].detach}).tensor("score.weight", 1, config.hidden_size)
