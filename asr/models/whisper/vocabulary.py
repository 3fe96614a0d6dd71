"""Whisper's tokens: byte-level text, then the control tokens, then timestamps, then any that a fine-tune has added."""

import json
import re
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from tokenizers import Tokenizer
from tokenizers.models import BPE, Model
from tokenizers.pre_tokenizers import ByteLevel

from asr.core.errors import ModelError
from asr.core.languages import NAMES
from asr.layers.byte_level import merges_of, piece_bytes
from asr.layers.checkpoint import Checkpoint, first_found

TIMESTAMP_SECONDS = 0.02
TIMESTAMP_TOKENS = 1501
TOKENIZER_FILES = ("tokenizer.json", "merges.txt", "vocabulary.json", "vocabulary.txt")

_TIMESTAMP = re.compile(r"<\|\d+\.\d\d\|>")
_CONTROL = re.compile(r"<\|.*\|>")


class WhisperVocabulary:
    def __init__(self, folder: Path, model_tokens: int) -> None:
        try:
            ids, self._build_model, self.named, special = _read_tokenizer(folder)
            self.start = self.named["<|startoftranscript|>"]
            self.translate, self.transcribe = self.named["<|translate|>"], self.named["<|transcribe|>"]
            self.previous, self.no_timestamps = self.named["<|startofprev|>"], self.named["<|notimestamps|>"]
        except Exception as error:  # tokenizers raises plain exceptions
            raise _unusable(folder, error) from error
        if self.no_timestamps >= model_tokens:
            raise ModelError(f"the tokenizer in {folder} has more tokens than the model's {model_tokens}")
        self.end = self.start - 1
        self.no_speech = self.no_timestamps - 1  # its name differs between releases
        self.first_timestamp = self.no_timestamps + 1
        self.languages = {code: self.named[f"<|{code}|>"] for code in NAMES if f"<|{code}|>" in self.named}

        added = {
            token: text
            for text, token in self.named.items()
            if token > self.no_timestamps and not _TIMESTAMP.fullmatch(text)
        }
        # Older tokenizers do not list the timestamps, so tokens that are added to them take the timestamps' ids.
        stop = self.first_timestamp + TIMESTAMP_TOKENS
        self.timestamps = range(self.first_timestamp, stop) if min([model_tokens, *added]) >= stop else range(0)
        self._added_text = {token: text.encode() for token, text in added.items() if text not in special}
        self._folder, self._pieces = folder, dict(zip(ids.values(), ids, strict=True))
        # A single byte, such as the space that the rules ask for, needs no merges.
        self._byte_tokens = {piece_bytes(piece): ids[piece] for piece in ByteLevel.alphabet() if piece in ids}

    def tokenise(self, text: str) -> list[int]:
        byte_token = self._byte_tokens.get(text.encode())
        return self._text.encode(text).ids if byte_token is None else [byte_token]

    def token_bytes(self, token: int) -> bytes:
        if token < self.end:
            return piece_bytes(self._pieces.get(token, ""))
        return self._added_text.get(token, b"")

    @cached_property
    def _text(self) -> Tokenizer:
        """Built on first use, since that is slow and a plain transcription only reads tokens."""
        try:
            tokenizer = Tokenizer(self._build_model())  # without the named tokens: a prompt that has one stays text
        except Exception as error:
            raise _unusable(self._folder, error) from error
        tokenizer.pre_tokenizer = ByteLevel(add_prefix_space=False)
        return tokenizer


def _unusable(folder: Path, error: Exception) -> ModelError:
    needed = "tokenizer.json, or vocab.json with merges.txt and added_tokens.json"
    return ModelError(f"{folder} has no usable Whisper tokenizer ({needed}): {error}")


class _Tokens(NamedTuple):
    ids: dict[str, int]  # of the byte-pair model's pieces
    build_model: Callable[[], Model]
    named: dict[str, int]  # the ids of the tokens beyond it
    special: set[str]  # those of them that are no text


def _read_tokenizer(folder: Path) -> _Tokens:
    path = next(iter(first_found(folder, *TOKENIZER_FILES)), folder / "tokenizer.json")
    if path.name == "tokenizer.json":
        data = path.read_bytes()
        contents = json.loads(data)
        named = {token["content"]: token["id"] for token in contents["added_tokens"]}
        special = {token["content"] for token in contents["added_tokens"] if token["special"]}
        return _Tokens(contents["model"]["vocab"], lambda: Tokenizer.from_buffer(data).model, named, special)
    if path.name == "merges.txt":
        ids, merges = BPE.read_file(str(folder / "vocab.json"), str(path))
        named = Checkpoint(folder).settings("added_tokens.json")
    else:
        ids, merges, named = _from_token_list(path)
    return _Tokens(ids, partial(BPE, ids, merges), named, set(filter(_CONTROL.fullmatch, named)))


def _from_token_list(path: Path) -> tuple[dict[str, int], list[tuple[str, str]], dict[str, int]]:
    """Read CTranslate2's vocabulary. It has no merges, but its tokens are in the order of their merges."""
    text = path.read_text(encoding="utf-8")
    tokens = json.loads(text) if path.suffix == ".json" else text.removesuffix("\n").split("\n")
    end = tokens.index("<|startoftranscript|>") - 1
    ids = {token: index for index, token in enumerate(tokens[:end])}
    return ids, merges_of(ids), {token: index for index, token in enumerate(tokens[end:], end)}
