"""One rule says where a sentence ends, for every mode and format."""

import pytest

from asr import Segment, Word
from asr.formats.breaks import SENTENCE, break_cost
from asr.live.words import sentences, split_into_words
from asr.pipeline.phrases import timed_phrases

ENDINGS = [
    ("left.", "Then", True),
    ("No.", "Then", True),
    ("I.", "Then", True),
    ('left?"', "Then", True),
    ("ging.“", "Dann", True),
    ("well…", "Then", True),
    ("गया।", "फिर", True),
    ("گیا۔", "پھر", True),
    ("Mr.", "Lee", False),
    ("“Mrs.", "Lee", False),
    ("Prof.", "Lee", False),
    ("Sr.", "García", False),
    ("J.R.", "Lee", False),
    ("etc.,", "Lee", False),
    ("p.m.", "on", False),
    ("left", "Then", False),
]


@pytest.mark.parametrize(("word", "following", "ends"), ENDINGS)
def test_live_text_phrases_and_subtitles_end_a_sentence_alike(word, following, ends):
    texts, times = [f" {word}", f" {following}"], [(0, 0.4), (0.4, 0.8)]
    words = [
        Word(word=text, start=start, end=end, probability=1) for text, (start, end) in zip(texts, times, strict=True)
    ]
    live = split_into_words(Segment(start=0, end=0.8, text="".join(texts), words=tuple(words)), 0)
    assert len(list(sentences(list(live)))) == 1 + ends
    assert len(timed_phrases([text.encode() for text in texts], times)) == 1 + ends
    assert (break_cost(word, following, spaced=True) == SENTENCE) == ends
