"""dict.txt: Chinese characters, upper-case pieces of English words, and control tokens in angle brackets."""

import re
from pathlib import Path

from asr.core.errors import ModelError


class Dictionary:
    def __init__(self, path: Path, size: int) -> None:
        try:
            lines = path.read_text(encoding="utf-8").removesuffix("\n").split("\n")
        except (OSError, UnicodeError) as error:
            raise ModelError(f"cannot read {path}: {error}") from error
        if len(lines) < size:
            raise ModelError(f"{path} has {len(lines)} tokens, where the model has {size}")
        self.texts = [_text(line) for line in lines[:size]]  # a token's id is its line's number
        self.ids = {text: token for token, text in enumerate(self.texts) if text}
        self._longest = max(map(len, self.ids), default=0)

    def tokenise(self, text: str) -> list[int]:
        """Tokenise by the longest piece that fits. Characters that no piece has are left out."""
        tokens, start = [], 0
        while start < len(text):
            pieces = (text[start : start + length] for length in range(self._longest, 0, -1))
            piece = next(filter(self.ids.__contains__, pieces), "")
            tokens += [self.ids[piece]] if piece else []
            start += len(piece) or 1
        return tokens


def _text(line: str) -> str:
    piece = next(iter(line.split()), "<space>")
    if piece == "<space>":
        return " "
    return "" if re.fullmatch(r"<\w+>", piece) else piece.replace("▁", " ")
