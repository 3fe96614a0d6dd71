"""BERT, and RoBERTa and XLM-R, which differ from it in their positions and in the names of their tensors."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from asr.contract.pooling import Activation, Layout, PackedTexts, Part, PoolingFamily, PoolingTask, TextCapabilities
from asr.layers.checkpoint import WEIGHT_FILES, Checkpoint
from asr.layers.weights import Weights
from asr.models.bert.network import BertEncoder
from asr.models.bert.vocabulary import BertVocabulary
from asr.models.sentence_settings import SentenceSettings

# One text's hidden states [tokens, hidden_size] -> [hidden_size]
POOLINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "cls": lambda rows: rows[0],
    "mean": lambda rows: rows.mean(0),
    "max": lambda rows: rows.amax(0),
}


def _plain_name(name: str) -> str:
    """Return a tensor's name without the prefix that a head brings, and with today's names for norms."""
    name = re.sub(r"^(bert|roberta)\.", "", name)
    return name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")


def _float_linear(weights: Weights, name: str, inputs: int, outputs: int) -> Callable[[Tensor], Tensor]:
    """Return a linear layer in float32. A head is too small for int8 to save any time."""
    weight, bias = weights.tensor(f"{name}.weight", outputs, inputs), weights.tensor(f"{name}.bias", outputs)
    return partial(F.linear, weight=weight, bias=bias)


def _labels(config: dict[str, Any]) -> tuple[str, ...]:
    names = config.get("id2label") or {str(index): f"LABEL_{index}" for index in range(config.get("num_labels", 2))}
    return tuple(names[str(index)] for index in range(len(names)))


class Bert(PoolingFamily):
    """A checkpoint with a classification head classifies, and any other embeds."""

    int8_by_default = True
    model_types: ClassVar[tuple[str, ...]] = ("bert",)
    head_names: ClassVar[tuple[str, str]] = ("pooler.dense", "classifier")

    @classmethod
    def recognises(cls, checkpoint: Checkpoint) -> bool:
        return checkpoint.settings("config.json").get("model_type") in cls.model_types

    @classmethod
    def files(cls, checkpoint: Checkpoint) -> Sequence[Sequence[str]]:
        pooling_file = SentenceSettings(checkpoint).pooling_file
        return [*([(pooling_file,)] if pooling_file else []), ("tokenizer.json", "vocab.txt"), WEIGHT_FILES]

    def __init__(self, weights: Weights, sparse_padding: bool) -> None:
        checkpoint = weights.checkpoint
        config, self.settings = checkpoint.settings("config.json"), SentenceSettings(checkpoint)
        self.settings.check_modules("Pooling", "Normalize")
        self.vocabulary = BertVocabulary(checkpoint)
        weights = weights.reading({_plain_name(name): read for name, read in checkpoint.readers(*WEIGHT_FILES).items()})
        self.encoder = BertEncoder(weights, config, self.first_position(config))
        tasks = self._load_head(weights, config)
        self.capabilities = TextCapabilities(
            tasks=tasks,
            max_tokens=self.settings.max_tokens(len(self.encoder.positions)),
            vocab_size=config["vocab_size"],
            hidden_size=config["hidden_size"],
            labels=() if "embed" in tasks else _labels(config),
            prompts=self.settings.prompts,
            default_prompt=self.settings.default_prompt,
        )

    def first_position(self, config: dict[str, Any]) -> int:
        return 0

    def tokenise(self, texts: Sequence[str], part: Part) -> list[list[int]]:
        return self.vocabulary.tokenise([text.lower() for text in texts] if self.settings.lower_case else texts)

    def layout(self, pair: bool, instruction: str | None) -> Layout:
        return self.vocabulary.pair if pair else self.vocabulary.single

    def forward(self, texts: PackedTexts) -> Tensor:
        return self.encoder(texts)

    def pool(self, task: PoolingTask, hidden: Sequence[Tensor]) -> Sequence[Tensor]:
        match task:
            case "embed":
                return [self.pooling(rows) for rows in hidden]
            case "token_embed":
                return hidden
            case "token_classify":
                return [self.classifier(rows) for rows in hidden]
        return self.classifier(self.dense(torch.stack([rows[0] for rows in hidden])).tanh()).unbind()

    def _load_head(self, weights: Weights, config: dict[str, Any]) -> dict[PoolingTask, Activation]:
        """Load the head, and return the tasks that it serves."""
        architectures = "" if self.settings.pooling_file else str(config.get("architectures"))
        hidden_size, labels = config["hidden_size"], len(_labels(config))
        if "ForSequenceClassification" in architectures:
            self.dense = _float_linear(weights, self.head_names[0], hidden_size, hidden_size)
            self.classifier = _float_linear(weights, self.head_names[1], hidden_size, labels)
            activation = self.settings.activation(config, labels)
            return {"score": activation, "classify": activation} if labels == 1 else {"classify": activation}
        if "ForTokenClassification" in architectures:
            self.classifier = _float_linear(weights, "classifier", hidden_size, labels)
            return {"token_classify": self.settings.activation(config, labels)}
        self.pooling = POOLINGS[self.settings.pooling()]
        return {"embed": "normalise" if "Normalize" in self.settings.modules else "none", "token_embed": "normalise"}


class Roberta(Bert):
    int8_by_default = False
    model_types = ("roberta", "xlm-roberta")
    head_names = ("classifier.dense", "classifier.out_proj")

    def first_position(self, config: dict[str, Any]) -> int:
        """Return the first position's row. Those up to the padding token's were kept for padding."""
        return config.get("pad_token_id", 1) + 1
