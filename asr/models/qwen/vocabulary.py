"""Qwen's tokens: byte-level text, then the control tokens that lay out a chat."""

from collections.abc import Sequence

from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers
from tokenizers.models import BPE

from asr.core.errors import ModelError
from asr.layers.byte_level import piece_bytes
from asr.layers.checkpoint import Checkpoint

# Where Qwen's tokenizers cut text before they merge bytes. Only tokenizer.json says so itself.
_WORD_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def _read(checkpoint: Checkpoint) -> tuple[BPE, dict[str, int]]:
    """Return the merges, and the control tokens by name."""
    folder = checkpoint.folder
    if (folder / "tokenizer.json").exists():
        full = Tokenizer.from_file(str(folder / "tokenizer.json"))
        return full.model, {token.content: index for index, token in full.get_added_tokens_decoder().items()}
    added = checkpoint.settings("tokenizer_config.json")["added_tokens_decoder"]
    merges = BPE.from_file(str(folder / "vocab.json"), str(folder / "merges.txt"))
    return merges, {token["content"]: int(index) for index, token in added.items()}


class QwenVocabulary:
    def __init__(self, checkpoint: Checkpoint) -> None:
        try:
            merges, self.controls = _read(checkpoint)
            self.turn_start, self.turn_end = self.controls["<|im_start|>"], self.controls["<|im_end|>"]
        except Exception as error:  # tokenizers raises plain exceptions
            needed = "tokenizer.json, or vocab.json with merges.txt and tokenizer_config.json"
            raise ModelError(f"{checkpoint.folder} has no usable Qwen tokenizer ({needed}): {error}") from error
        self.text_tokens = min(self.controls.values())
        # Without the control tokens, so that a hotword which spells one cannot end the user's turn.
        self._text = Tokenizer(merges)
        self._text.normalizer = normalizers.NFC()
        self._text.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(Regex(_WORD_PATTERN), "isolated"),
                pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
            ]
        )

    def tokenise(self, text: str) -> list[int]:
        return self._text.encode(text).ids

    def token_bytes(self, token: int) -> bytes:
        piece = self._text.id_to_token(token)
        return piece_bytes(piece) if piece and token < self.text_tokens else b""

    def text_of(self, tokens: Sequence[int]) -> str:
        """Return the tokens as text, to be put within other text: tokens can merge across its edges."""
        return b"".join(map(self.token_bytes, tokens)).decode(errors="ignore").strip()

    def control(self, name: str) -> int:
        if name not in self.controls:
            raise ModelError(f"the model's tokenizer has no token {name}")
        return self.controls[name]

    def open_turn(self, role: str, text: str = "") -> list[int]:
        return [self.turn_start, *self.tokenise(f"{role}\n{text}")]

    def close_turn(self) -> list[int]:
        return [self.turn_end, *self.tokenise("\n")]
