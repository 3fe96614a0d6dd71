"""Token times from the CTC head. It has a vocabulary of its own, so text passes between the two as bytes."""

import base64
import itertools
import logging
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from tokenizers import Tokenizer
from tokenizers.models import BPE
from tokenizers.pre_tokenizers import ByteLevel
from torch import Tensor

from asr.core.errors import ModelError
from asr.layers.byte_level import merges_of, piece_bytes, piece_of
from asr.layers.checkpoint import Checkpoint
from asr.layers.ctc import align
from asr.layers.padding import Padding
from asr.layers.weights import Weights
from asr.models.funasr.layouts import CTC_VOCABULARY
from asr.models.funasr.network import ROW_SECONDS, Adaptor

log = logging.getLogger("sayso")

_UNSPOKEN = re.compile(r"[\s\udc80-\udcff]")  # white space, and bytes that make up no character


class CtcVocabulary:
    """A tiktoken file: on each line, a piece in base 64 and its id. Pieces with lower ids are merged first."""

    def __init__(self, path: Path) -> None:
        try:
            lines = map(bytes.split, path.read_bytes().strip().splitlines())
            self.ids = {base64.b64decode(piece): int(index) for piece, index in lines}
        except ValueError as error:
            raise ModelError(f"{path} is not a tiktoken vocabulary: {error}") from error

    def split(self, text: str) -> list[bytes]:
        return [piece_bytes(piece) for piece in self._tokenizer.encode(text).tokens]

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        """Built on first use, since that is slow and only word times need it."""
        ids = {piece_of(piece): index for piece, index in self.ids.items()}
        tokenizer = Tokenizer(BPE(ids, merges_of(ids), ignore_merges=True))
        tokenizer.pre_tokenizer = ByteLevel(add_prefix_space=False)
        return tokenizer


def find_ctc_vocabulary(checkpoint: Checkpoint, config: dict[str, Any]) -> Path | None:
    """Return the CTC head's vocabulary, if its tensors are there. Some releases describe it and leave them out."""
    if "ctc.ctc_lo.weight" not in checkpoint or "ctc_decoder_conf" not in config:
        return None
    for place in (CTC_VOCABULARY, (config.get("ctc_tokenizer_conf") or {}).get("vocab_path") or CTC_VOCABULARY):
        if (path := checkpoint.folder / place).is_file():
            return path
    log.warning("%s has no %s, so this model will not time words", checkpoint.folder, CTC_VOCABULARY)
    return None


class TokenTimer:
    def __init__(self, weights: Weights, config: dict[str, Any], vocabulary: Path, sanm_size: int) -> None:
        adaptor, classes = config["ctc_decoder_conf"], config.get("ctc_vocab_size", 60_515)
        self.kernels, self.sanm_size = weights.kernels, sanm_size
        self.blank = config.get("ctc_conf", {}).get("blank_id", classes - 1)
        self.vocabulary = CtcVocabulary(vocabulary)
        self.adaptor = Adaptor(weights, "ctc_decoder", adaptor, sanm_size, adaptor["llm_dim"])
        self.head = weights.embedding("ctc.ctc_lo", classes, self.adaptor.hidden_size)
        self.head_bias = weights.tensor("ctc.ctc_lo.bias", classes)

    def __call__(self, encoder_output: Tensor, token_bytes: Sequence[bytes]) -> list[tuple[float, float]] | None:
        """Return the start and end of each of the language model's tokens, given as they are spelt."""
        text = b"".join(token_bytes).decode(errors="surrogateescape")
        # As many spaces as there were bytes, so that every other byte keeps its place.
        spoken = _UNSPOKEN.sub(lambda match: " " * len(match[0].encode(errors="surrogateescape")), text)
        pieces = self.vocabulary.split(spoken)
        runs = self._align(encoder_output[:, -self.sanm_size :], [piece for piece in pieces if piece.strip()])
        if not runs:
            return None
        starts, ends = _byte_times(pieces, runs)
        edges = itertools.accumulate(map(len, token_bytes), initial=0)
        return [(starts[first], ends[stop - 1]) for first, stop in itertools.pairwise(edges)]

    def _align(self, sanm_rows: Tensor, pieces: list[bytes]) -> list[range] | None:
        # Of some 60,000 classes only the text's own are scored: the others cannot change which path is likeliest.
        classes, columns = np.unique([self.blank, *(self.vocabulary.ids[each] for each in pieces)], return_inverse=True)
        scored = torch.from_numpy(classes).to(self.head.device)
        adapted = self.adaptor(sanm_rows, Padding(self.kernels, [len(sanm_rows)]))
        scores = F.linear(adapted, self.head[scored].float(), self.head_bias[scored])
        return align(scores.cpu(), columns[1:].tolist(), blank=int(columns[0]))


def _byte_times(pieces: list[bytes], runs: list[range]) -> tuple[list[float], list[float]]:
    """Return each byte's start and end in seconds. A piece's bytes share its rows, and spaces take no time."""
    starts: list[float] = []
    ends: list[float] = []
    run, remaining = range(runs[0].start, runs[0].start), iter(runs)
    for piece in pieces:
        run = next(remaining) if piece.strip() else range(run.stop, run.stop)
        edges = (np.linspace(run.start, run.stop, len(piece) + 1) * ROW_SECONDS).tolist()
        starts += edges[:-1]
        ends += edges[1:]
    return starts, ends
