"""A BERT-like model's tokenizer, and the special tokens that it puts around texts."""

from collections.abc import Sequence

from tokenizers import Tokenizer
from tokenizers.implementations import BertWordPieceTokenizer

from asr.contract.pooling import Layout
from asr.core.errors import ModelError
from asr.layers.checkpoint import Checkpoint


def _read(checkpoint: Checkpoint) -> Tokenizer:
    if (checkpoint.folder / "tokenizer.json").exists():
        return Tokenizer.from_file(str(checkpoint.folder / "tokenizer.json"))
    settings = checkpoint.settings("tokenizer_config.json")
    word_pieces = BertWordPieceTokenizer(
        str(checkpoint.folder / "vocab.txt"),
        lowercase=settings.get("do_lower_case", True),
        strip_accents=settings.get("strip_accents"),
        handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
    )
    return Tokenizer.from_str(word_pieces.to_str())


class BertVocabulary:
    def __init__(self, checkpoint: Checkpoint) -> None:
        try:
            self._tokenizer = tokenizer = _read(checkpoint)
            tokenizer.no_padding()
            tokenizer.no_truncation()
            self.single, self.pair = self._layout("a"), self._layout("a", "b")
        except Exception as error:  # tokenizers raises plain exceptions
            needed = "tokenizer.json, or BERT's vocab.txt"
            raise ModelError(f"{checkpoint.folder} has no usable tokenizer ({needed}): {error}") from error
        # A text that spells a special token stays text. A unigram model finds one all the same, so it is respelled.
        tokenizer.encode_special_tokens = True
        self._respelled = {
            token: [piece.id for letter in added.content for piece in tokenizer.model.tokenize(letter)]
            for token, added in tokenizer.get_added_tokens_decoder().items()
            if token in (*self.pair.before, *self.pair.between, *self.pair.after)
        }

    def tokenise(self, texts: Sequence[str]) -> list[list[int]]:
        encodings = self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        return [self._as_text(encoding.ids) for encoding in encodings]

    def _as_text(self, tokens: list[int]) -> list[int]:
        if self._respelled.keys().isdisjoint(tokens):
            return tokens
        return [piece for token in tokens for piece in self._respelled.get(token, [token])]

    def _layout(self, first_text: str, second_text: str | None = None) -> Layout:
        """Return the special tokens, read off an example: tokenizers describe them in several ways."""
        example = self._tokenizer.encode(first_text, second_text)
        places = [place for place, text in enumerate(example.sequence_ids) if text is not None]
        first, last = places[0], places[-1]
        between = [example.ids[place] for place in range(first, last) if place not in places]
        return Layout(example.ids[:first], between, example.ids[last + 1 :], example.type_ids[last])
