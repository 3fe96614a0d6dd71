from dataclasses import replace

import pytest

from asr import Segment, Word
from asr.live.agreement import count_final, unheard
from asr.live.words import joined, sentences, split_into_words


def words(text, start=0.0, confidence=0.9):
    """One every 0.4 s."""
    timed = [(f" {word}", start + 0.4 * index, start + 0.4 * (index + 1)) for index, word in enumerate(text.split())]
    return [Segment(start=start, end=end, text=word, confidence=confidence) for word, start, end in timed]


def text(segments):
    return "".join(each.text for each in segments).strip()


@pytest.mark.parametrize(
    ("finals", "heard", "rest"),
    [
        (words("we walked home"), words("We walked, home along the river"), "along the river"),
        (words("it was very very"), words("it was very very very cold"), "very cold"),
        (words("near the water front"), words("near the waterfront today", 0.3), "today"),
        (words("we walked home"), words("along the river", 1.2), "along the river"),
        (words("we walked home"), words("we walked"), ""),
        (words("in her garden."), words("in her garden, then she sits"), "Then she sits"),
        (words("we asked the Dr."), words("we asked the Dr about it"), "about it"),
        (words("4, 1, 5,"), [Segment(start=0, end=4, text=" 4152689037")], "2689037"),
        (words("4, 1, 5, 2, 6, 8,"), [Segment(start=0, end=4, text=" 415-268-9037.")], "9037."),
        (words("four one five"), [Segment(start=0, end=4, text=" 4152689037")], "2689037"),
        (words("1, 1,"), [Segment(start=0, end=2, text=" 11119")], "119"),
        ([Segment(start=0, end=2.6, text=" 3.1.8.2.6.")], words("3, 1, 8, 2, 6, 4."), "4."),
        (words("it was in"), words("it was in 1987 that"), "1987 that"),
        (words("in 1987"), words("in 1988 that"), "that"),
        (words("今 天 天"), words("今 天 天 气 很 好"), "气 很 好"),
    ],
)
def test_final_words_are_found_again_however_they_are_spelt(finals, heard, rest):
    assert text(unheard(heard, finals)) == rest


def test_words_are_final_once_two_decodes_agree_and_doubtful_ones_later():
    now, end = words("the last train left the"), 2.1
    assert count_final(now, [], end) == 0
    assert count_final(now, words("the last train"), end) == 3
    assert count_final(now, words("the lost train"), end) == 1
    assert count_final(words("the last train left the", confidence=0.3), words("the last train"), end) < 3


def test_old_words_are_final_without_agreement_but_never_the_last():
    assert count_final(words("the last train"), [], audio_end=10) == 2


def test_a_segment_comes_apart_and_together_again_with_its_tokens():
    timed = [Word(word=each, start=i, end=i + 1, probability=0.5) for i, each in enumerate([" Año", " 1987.", " Sí"])]
    tokens = tuple((piece, -0.1) for piece in (b" A", b"\xc3", b"\xb1o", b" 19", b"87", b".", " Sí".encode()))
    segment = Segment(start=0, end=3, text=" Año 1987. Sí", words=tuple(timed), token_logprobs=tokens)
    apart = list(split_into_words(segment, 10))
    assert [b"".join(piece for piece, _ in word.token_logprobs).decode() for word in apart] == [" Año", " 1987.", " Sí"]
    whole = joined(apart)
    assert (whole.text, whole.start, whole.words[-1].end, whole.token_logprobs) == (segment.text, 10, 13, tokens)
    assert [each.text for each in sentences(apart)] == [" Año 1987.", " Sí"]


@pytest.mark.parametrize(
    ("said", "end", "final"),
    [
        ("back in nineteen eight", 5, "back in"),
        ("back in nineteen eighty seven seven and", 2.3, "back in"),
        ("we have two cats", 5, "we have two"),
        ("four one five two six eight nine", 5, "four one five two six eight"),
    ],
)
def test_a_number_is_not_made_final_in_pieces(said, end, final):
    heard = [replace(word, language="en") for word in words(said)]
    assert text(heard[: count_final(heard, heard, end)]) == final
