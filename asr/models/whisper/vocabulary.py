"""Whisper's tokens: byte-level text, then the control tokens, then timestamps, then any that a fine-tune has added."""

import json
import re
from pathlib import Path

from tokenizers import Tokenizer
from tokenizers.models import BPE, Model
from tokenizers.pre_tokenizers import ByteLevel

from asr.core.errors import ModelError
from asr.core.languages import NAMES
from asr.layers.byte_level import piece_bytes
from asr.layers.checkpoint import Checkpoint, first_found

TIMESTAMP_SECONDS = 0.02
TIMESTAMP_TOKENS = 1501
TOKENIZER_FILES = ("tokenizer.json", "merges.txt", "vocabulary.json", "vocabulary.txt")

_TIMESTAMP = re.compile(r"<\|\d+\.\d\d\|>")
_CONTROL = re.compile(r"<\|.*\|>")


class Vocabulary:
    def __init__(self, folder: Path, model_tokens: int) -> None:
        try:
            model, self.named, special = _read_tokenizer(folder)
            self.start = self.named["<|startoftranscript|>"]
            self.translate, self.transcribe = self.named["<|translate|>"], self.named["<|transcribe|>"]
            self.previous, self.no_timestamps = self.named["<|startofprev|>"], self.named["<|notimestamps|>"]
        except Exception as error:  # tokenizers raises plain exceptions
            needed = "tokenizer.json, or vocab.json with merges.txt and added_tokens.json"
            raise ModelError(f"{folder} has no usable Whisper tokenizer ({needed}): {error}") from error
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
        # Without the named tokens, so that a prompt which mentions one stays text.
        self._text = Tokenizer(model)
        self._text.pre_tokenizer = ByteLevel(add_prefix_space=False)

    def tokenise(self, text: str) -> list[int]:
        return self._text.encode(text).ids

    def token_bytes(self, token: int) -> bytes:
        if token < self.end:
            return piece_bytes(self._text.id_to_token(token) or "")
        return self._added_text.get(token, b"")


def _read_tokenizer(folder: Path) -> tuple[Model, dict[str, int], set[str]]:
    """Return the byte-pair model, the ids of the tokens beyond it, and those of them that are no text."""
    path = next(iter(first_found(folder, *TOKENIZER_FILES)), folder / "tokenizer.json")
    if path.name == "tokenizer.json":
        full = Tokenizer.from_file(str(path))
        added = full.get_added_tokens_decoder()
        special = {token.content for token in added.values() if token.special}
        return full.model, {token.content: index for index, token in added.items()}, special
    model: Model
    if path.name == "merges.txt":
        model = BPE.from_file(str(folder / "vocab.json"), str(path))
        named = Checkpoint(folder).settings("added_tokens.json")
    else:
        model, named = _from_token_list(path)
    return model, named, set(filter(_CONTROL.fullmatch, named))


def _from_token_list(path: Path) -> tuple[Model, dict[str, int]]:
    """Read CTranslate2's vocabulary. It has no merges, but its tokens are in the order of their merges."""
    text = path.read_text(encoding="utf-8")
    tokens = json.loads(text) if path.suffix == ".json" else text.removesuffix("\n").split("\n")
    end = tokens.index("<|startoftranscript|>") - 1
    ids = {token: index for index, token in enumerate(tokens[:end])}
    splits = ((token[:cut], token[cut:]) for token in ids for cut in range(1, len(token)))
    merges = [(left, right) for left, right in splits if left in ids and right in ids]
    return BPE(ids, merges), {token: index for index, token in enumerate(tokens[end:], end)}
