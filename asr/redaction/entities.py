"""Finding the names of people, places and organisations with a token classifier."""

import asyncio
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, compress

import numpy as np

from asr.contract.pooling import PoolingFamily
from asr.core.settings import NAME_CLASSIFIER
from asr.engine.client import EngineClient
from asr.engine.requests import Priority, TextTokens
from asr.loading.on_demand import OnDemandModels
from asr.pooling.loaded import activate
from asr.redaction.mentions import Mentions
from asr.text.marks import MARKS, PERSONS_SENTENCE, Find
from asr.text.sentences import ends_sentence
from asr.text.words import has_letters

KINDS = {"PER": "names", "LOC": "places", "ORG": "organisations"}  # by the classifier's labels, less B- and I-
MAX_PASSAGE_TOKENS = 200  # of a sentence that does not end
MAX_WORD_TOKENS = 20
LEAST_PROBABILITY = {"names": 0.1, "places": 0.3, "organisations": 0.3}  # a miss costs more than a lost word
LEAST_SECOND_PROBABILITY = 0.5

_WORD = re.compile(r"[^\W_]+|\S")  # as BERT parts them
_TITLE = re.compile(r"Mrs?|Ms|Dr|Prof|Miss|Mister|Missus|Doctor|Professor", re.IGNORECASE)
_INTRODUCED = re.compile(rf"\b(?:(?:Mrs?|Ms|Dr|Prof)\.|{_TITLE.pattern}|name is|name's)\s+\Z", re.IGNORECASE)
# A model may capitalise these anywhere. Taken for a name once, one would be lost from the whole recording.
_OPENER = re.compile(r"I|An?|And|But|So|Or|If|The|This|That|It|We|You|Hi|Hey|Hello|Oh|Okay|OK|Yes|Yeah|No|Well|Thanks?")
_BEFORE_A_SENTENCE = ' \n-–—"“('
_ADDRESSED = re.compile(r"\b(?:I'm|(?:Hi|Hello|Sorry|Thanks|Thank you),?) \Z")
_SPELLED_OUT = re.compile(r"\b[A-Z](?:-[A-Z]){2,}\b|\b[A-Z](?:[,.]? [A-Z]\b){3,}")

Word = re.Match[str]
Stretch = tuple[int, int]  # of characters


async def find_entities(models: OnDemandModels, engine: EngineClient, text: str, priority: Priority) -> list[Find]:
    """Return every mention of each name that the classifier finds anywhere in the text."""
    if not has_letters(text):
        return []
    async with models.using(NAME_CLASSIFIER) as model:
        classifier = Classifier(model, engine, priority)
        words, probabilities = await classifier.classify(text)
        named, doubtful = await asyncio.to_thread(classifier.names_among, words, probabilities)
        named["names"] += await classifier.people_among(text, doubtful)
        named["names"] += [spelled.span() for spelled in _SPELLED_OUT.finditer(text)]
        return await asyncio.to_thread(list, classifier.with_other_mentions(text, named))


class Classifier:
    def __init__(self, model: PoolingFamily, engine: EngineClient, priority: Priority) -> None:
        self._model, self._engine, self._priority = model, engine, priority
        kinds = [KINDS.get(label[2:]) for label in model.capabilities.labels]
        self._columns = {kind: [each == kind for each in kinds] for kind in KINDS.values()}

    async def classify(self, text: str) -> tuple[list[Word], np.ndarray]:
        """Return the words, and the probabilities of each one's first token: [words, labels]."""
        words, firsts, passages = await asyncio.to_thread(self._tokenise, text)
        before, _, after, _ = self._model.layout(False, None)
        inputs = [TextTokens(ids := np.array([*before, *each, *after], np.int32), 0 * ids) for each in passages]
        outputs = await self._engine.pool(self._model, "token_classify", inputs, self._priority)
        rows = np.concatenate([own[len(before) : len(own) - len(after)] for own in outputs])
        return words, activate(rows[firsts.clip(max=len(rows) - 1)], "softmax")

    def names_among(
        self, words: Sequence[Word], probabilities: np.ndarray
    ) -> tuple[dict[str, list[Stretch]], list[Stretch]]:
        """Return the names of each kind, and the other words whose capitals make them look like names."""
        likely = {
            kind: probabilities[:, columns].sum(1) >= LEAST_PROBABILITY[kind] for kind, columns in self._columns.items()
        }
        is_doubtful = np.zeros(len(words), bool)
        for index, word in enumerate(words):
            if word[0][0].isupper() and not _OPENER.fullmatch(word[0]):
                before = word.string[max(0, word.start() - 12) : word.start()]
                goes_on = index and likely["names"][index - 1] and _are_joined(words[index - 1], word)
                likely["names"][index] |= bool(goes_on or _INTRODUCED.search(before) or _is_addressed(word, before))
                earlier = before.rstrip(_BEFORE_A_SENTENCE)
                is_opening = not earlier or ends_sentence(earlier)
                is_doubtful[index] = not (likely["names"][index] or (is_opening and self._is_ordinary(word[0])))
        return {kind: _stretches(words, each) for kind, each in likely.items()}, _stretches(words, is_doubtful)

    async def people_among(self, text: str, doubtful: Sequence[Stretch]) -> list[Stretch]:
        """Ask again where a person is expected. A rare or misheard name passes for a firm in most sentences."""
        names = list(dict.fromkeys(text[start:stop] for start, stop in doubtful))
        if not names:
            return []
        sentences = [f"{PERSONS_SENTENCE.format(name)} " for name in names]
        words, probabilities = await self.classify("".join(sentences))
        by_start = dict(zip(map(re.Match.start, words), probabilities[:, self._columns["names"]].sum(1), strict=True))
        starts = accumulate(map(len, sentences), initial=PERSONS_SENTENCE.index("{"))
        people = {
            name for name, start in zip(names, starts, strict=False) if by_start[start] >= LEAST_SECOND_PROBABILITY
        }
        return [(start, stop) for start, stop in doubtful if text[start:stop] in people]

    def with_other_mentions(self, text: str, named: Mapping[str, Sequence[Stretch]]) -> Iterator[Find]:
        """Yield the names wherever they are written. A person is also known by each part of their name."""
        mentions = Mentions(text)
        for kind, stretches in named.items():
            yield from (Find(*stretch, MARKS[kind]) for stretch in stretches)
            names = {text[start:stop] for start, stop in stretches}
            names |= {part for name in names for part in name.split() if kind == "names" and part[0].isupper()}
            for name in (name for name in names if len(name) > 1 and not _OPENER.fullmatch(name)):
                needs_capital = self._is_ordinary(name)  # as Will and Rose do
                own = (each for each in mentions.of(name) if text[each[0]].isupper() or not needs_capital)
                yield from (Find(*stretch, MARKS[kind]) for stretch in own)

    def _is_ordinary(self, word: str) -> bool:
        """Whether it is so common in lower case that the classifier has a token for it."""
        return len(self._model.tokenise([word.lower()], "whole")[0]) == 1

    def _tokenise(self, text: str) -> tuple[list[Word], np.ndarray, list[list[int]]]:
        """Return the words, the place of each one's first token among all, and the tokens of each sentence."""
        words, passages = list(_WORD.finditer(text)), [list[int]()]
        pieces = [own[:MAX_WORD_TOKENS] for own in self._model.tokenise([word[0] for word in words], "whole")]
        for word, own in zip(words, pieces, strict=True):
            passages[-1] += own
            before, after = text[max(0, word.end() - 10) : word.end()], text[word.end() : word.end() + 4]
            if len(passages[-1]) >= MAX_PASSAGE_TOKENS or (after[:1].isspace() and ends_sentence(before, after)):
                passages.append([])
        return words, np.cumsum([0, *map(len, pieces[:-1])]), list(filter(None, passages))


def _is_addressed(word: Word, before: str) -> bool:
    """Whether it stands as "May" does in "Sorry, May, it failed", where the classifier sees a month."""
    return bool(_ADDRESSED.search(before)) and word.string[word.end() : word.end() + 1] in (",", ".", "!")


def _are_joined(word: Word, following: Word) -> bool:
    return word[0].isalnum() and word.string[word.end() : following.start()] in (" ", "-", "'", "’")


def _stretches(words: Sequence[Word], is_chosen: np.ndarray) -> list[Stretch]:
    """Return the chosen words, with those that follow one another joined. A title or an 's is no part of a name."""
    runs: list[list[Word]] = []
    for word in compress(words, is_chosen):
        if word[0].isalnum() and word[0] != "s" and not _TITLE.fullmatch(word[0]):
            runs.append([runs.pop()[0] if runs and _are_joined(runs[-1][-1], word) else word, word])
    return [(first.start(), last.end()) for first, last in runs]
