"""NeMo's tokens: SentencePiece pieces, single bytes for whatever they cannot spell, and control tokens."""

import re
from pathlib import Path

from tokenizers import Tokenizer

from asr.core.errors import ModelError

EUROPEAN = tuple("bg cs da de el en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk".split())  # noqa: SIM905

_BYTE = re.compile(r"<0x([0-9A-F]{2})>")
_CONTROL = re.compile(r"<\|.*\|>|<unk>|<pad>|<blank>")


class NemoVocabulary:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # tokenizers raises plain exceptions
            raise ModelError(f"cannot read the tokenizer {path}: {error}") from error
        self._tokenizer.encode_special_tokens = True  # text that mentions a control token stays text

    def token(self, piece: str) -> int:
        if (token := self._tokenizer.token_to_id(piece)) is None:
            raise ModelError(f"the tokenizer {self._path} has no token {piece}")
        return token

    def pieces(self) -> set[str]:
        return set(self._tokenizer.get_vocab())

    def tokenise(self, text: str) -> list[int]:
        return list(filter(self.token_bytes, self._tokenizer.encode(text, add_special_tokens=False).ids))

    def token_bytes(self, token: int) -> bytes:
        piece = self._tokenizer.id_to_token(token) or ""
        if byte := _BYTE.fullmatch(piece):
            return bytes.fromhex(byte[1])
        return b"" if _CONTROL.fullmatch(piece) else piece.replace("▁", " ").encode()
