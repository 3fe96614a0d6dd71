"""Texts as a model's inputs: checked against the limits, tokenised, cut and laid out."""

import numbers
from collections.abc import Iterator, Sequence

import numpy as np

from asr.contract.pooling import Layout, Part, PoolingFamily
from asr.core.errors import OptionError
from asr.core.text_options import Text, TextOptions
from asr.engine.requests import TextTokens

MAX_INPUTS = 1024
MAX_TEXT_CHARACTERS = 100_000  # even of a text that will be truncated, since all of it is tokenised first
CHARACTERS_AT_ONCE = 50_000  # the tokenizer's own form of a token is large, and an over-long text is found early


def check_texts(texts: Sequence[Text], name: str) -> None:
    """Refuse what is not a list of texts. `name` is the argument that they came in."""
    if not 1 <= len(texts) <= MAX_INPUTS:
        raise OptionError(f"{name} must hold from 1 to {MAX_INPUTS:,} items, not {len(texts):,}", name)
    for index, text in enumerate(texts):
        if isinstance(text, bytes) or not isinstance(text, Sequence):
            raise OptionError(f"{name}[{index}] must be text or a list of token ids, not {type(text).__name__}", name)
        if not text:
            raise OptionError(f"{name}[{index}] is empty: it needs at least 1 character or token", name)
        _check_text(text, f"{name}[{index}]", name)


def _check_text(text: Text, place: str, name: str) -> None:
    if len(text) > MAX_TEXT_CHARACTERS:
        raise OptionError(f"{place} is longer than the limit of {MAX_TEXT_CHARACTERS:,} characters", name)
    if isinstance(text, str) and text.encode(errors="ignore").decode() != text:
        raise OptionError(f"{place} is not valid Unicode: it holds half of a surrogate pair", name)


class InputBuilder:
    def __init__(self, model: PoolingFamily, options: TextOptions) -> None:
        self.model = model
        self.options = options
        self.max_tokens = options.max_tokens or model.capabilities.max_tokens
        if self.max_tokens > model.capabilities.max_tokens:
            message = f"{self.max_tokens:,} tokens are more than the model's limit of {model.capabilities.max_tokens:,}"
            raise OptionError(message, "max_tokens")
        _check_text(options.instruction or "", "instruction", "instruction")

    def singles(self, texts: Sequence[Text], name: str, prompt: str, cut_to: int | None = None) -> list[TextTokens]:
        special = self.model.layout(False, None) if self.options.special_tokens else Layout()
        # The prompt is tokenised with the text, as in training, so a cut at the start would take it too.
        kept = len(self.model.tokenise([prompt.strip()], "whole")[0]) if prompt else 0
        prompted = [prompt + text if isinstance(text, str) else text for text in texts]
        inputs = []
        for index, (text, tokens) in enumerate(zip(texts, self._tokens(prompted, "whole", name), strict=True)):
            layout = Layout()
            if isinstance(text, str):
                layout, tokens = special._replace(before=[*special.before, *tokens[:kept]]), tokens[kept:]
            inputs.append(self._lay_out(layout, self._cut(tokens, cut_to), [], f"{name}[{index}]", name))
        return inputs

    def pairs(self, queries: Sequence[Text], documents: Sequence[Text]) -> list[TextTokens]:
        """Pair the documents with one query for all, or one for each."""
        layout, options = self.model.layout(True, self.options.instruction), self.options
        asked = [self._cut(tokens, options.max_query_tokens) for tokens in self._tokens(queries, "query", "queries")]
        inputs = []
        for index, tokens in enumerate(self._tokens(documents, "document", "documents")):
            query, document = asked[index % len(asked)], self._cut(tokens, options.max_document_tokens)
            inputs.append(self._lay_out(layout, query, document, f"documents[{index}], with its query,", "documents"))
        return inputs

    def _tokens(self, texts: Sequence[Text], part: Part, name: str) -> Iterator[Sequence[int]]:
        at_once = max(1, CHARACTERS_AT_ONCE // max(map(len, texts)))
        for start in range(0, len(texts), at_once):
            some = texts[start : start + at_once]
            tokenised = iter(self.model.tokenise([text for text in some if isinstance(text, str)], part))
            yield from (next(tokenised) if isinstance(text, str) else self._given(text, name) for text in some)

    def _given(self, tokens: Sequence[int], name: str) -> Sequence[int]:
        vocab_size = self.model.capabilities.vocab_size
        for token in tokens:
            if not (isinstance(token, numbers.Integral) and 0 <= token < vocab_size):
                raise OptionError(f"a token id must be from 0 to {vocab_size - 1:,}, not {token!r:.40}", name)
        return tokens

    def _cut(self, tokens: Sequence[int], count: int | None) -> Sequence[int]:
        if count is None or len(tokens) <= count:
            return tokens
        return tokens[len(tokens) - count :] if self.options.truncate == "start" else tokens[:count]

    def _lay_out(
        self, layout: Layout, first: Sequence[int], second: Sequence[int], place: str, name: str
    ) -> TextTokens:
        fixed = len(layout.before) + len(layout.between) + len(layout.after)
        count, room = fixed + len(first) + len(second), self.max_tokens - fixed
        if not count:
            raise OptionError(f"{place} is empty: it needs at least 1 token", name)
        if count > self.max_tokens:
            if not self.options.truncate:
                message = f"{place} has {count:,} tokens, and the limit is {self.max_tokens:,}"
                raise OptionError(f"{message}; shorten it, or ask for it to be truncated", name)
            if room < bool(first) + bool(second):
                message = (
                    f"a limit of {self.max_tokens:,} tokens leaves no room beside the {fixed:,} that the model adds"
                )
                raise OptionError(message, "max_tokens")
            # The longer text loses tokens until the two are as long, and then both do.
            shorter = min(len(first), len(second), room // 2)
            first_room = shorter if len(first) <= len(second) else room - shorter
            first, second = self._cut(first, first_room), self._cut(second, room - first_room)
        ids = np.array([*layout.before, *first, *layout.between, *second, *layout.after], dtype=np.int32)
        type_ids = np.zeros(len(ids), dtype=np.int8)
        type_ids[len(ids) - len(second) - len(layout.after) :] = layout.document_type
        return TextTokens(ids, type_ids)
