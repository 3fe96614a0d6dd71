"""Whisper's tokens: byte-level text, then the control tokens, then timestamps."""

from tokenizers import Tokenizer
from tokenizers.models import BPE
from tokenizers.pre_tokenizers import ByteLevel

from asr.core.errors import ModelError
from asr.core.languages import NAMES
from asr.layers.byte_level import piece_bytes
from asr.layers.checkpoint import Checkpoint

TIMESTAMP_SECONDS = 0.02


class Vocabulary:
    def __init__(self, checkpoint: Checkpoint) -> None:
        folder = checkpoint.folder
        try:
            if (folder / "tokenizer.json").exists():
                full = Tokenizer.from_file(str(folder / "tokenizer.json"))
                model, added = full.model, full.get_added_tokens_decoder()
                controls = {token.content: index for index, token in added.items()}
            else:
                model = BPE.from_file(str(folder / "vocab.json"), str(folder / "merges.txt"))
                controls = checkpoint.settings("added_tokens.json")
            self.start = controls["<|startoftranscript|>"]
            self.translate, self.transcribe = controls["<|translate|>"], controls["<|transcribe|>"]
            self.previous, self.no_timestamps = controls["<|startofprev|>"], controls["<|notimestamps|>"]
        except Exception as error:  # tokenizers raises plain exceptions
            needed = "tokenizer.json, or vocab.json with merges.txt and added_tokens.json"
            raise ModelError(f"{folder} has no usable Whisper tokenizer ({needed}): {error}") from error
        self.end = self.start - 1
        self.no_speech = self.no_timestamps - 1  # its name differs between releases
        self.first_timestamp = self.no_timestamps + 1
        self.languages = {code: controls[f"<|{code}|>"] for code in NAMES if f"<|{code}|>" in controls}
        # Without the added tokens, so that a prompt which mentions one stays text.
        self._text = Tokenizer(model)
        self._text.pre_tokenizer = ByteLevel(add_prefix_space=False)

    def tokenise(self, text: str) -> list[int]:
        return self._text.encode(text).ids

    def spell(self, token: int) -> bytes:
        return piece_bytes(self._text.id_to_token(token) or "") if token < self.end else b""
