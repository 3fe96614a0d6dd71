"""Phrases from tokens that have their own times."""

from asr.pipeline.phrases import timed_phrases


def phrases(*timed):
    pieces = [piece.encode() for piece, _ in timed]
    found = timed_phrases(pieces, [(start, start + 0.25) for _, start in timed])
    return [(b"".join(pieces[each.first : each.stop]).decode(), each.start, each.end) for each in found]


def test_a_sentence_ends_a_phrase_and_its_late_punctuation_takes_no_time():
    timed = [
        (" Mr", 0),
        (".", 0.25),
        (" Lee", 0.5),
        (" left", 0.75),
        (".", 3),
        (" Why", 3.25),
        ("?", 3.5),
        (" I", 3.75),
    ]
    assert phrases(*timed) == [(" Mr. Lee left.", 0, 1), (" Why?", 3.25, 3.5), (" I", 3.75, 4)]


def test_skipped_speech_lies_between_phrases():
    assert phrases((" we", 0), (" walk", 0.25), ("ed", 0.5), (" home", 9)) == [
        (" we walked", 0, 0.75),
        (" home", 9, 9.25),
    ]
