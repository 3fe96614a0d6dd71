"""Joining two windows that overlap."""

import numpy as np
import pytest

import asr
from asr.pipeline import seams, word_times
from tests import recordings
from tests.pipeline.expectations import normalise, words_of
from tests.recordings import RATE, join, silence, speech, text

PROSE = ("garden", "train", "kitchen", "science", "phrase")
TIGHT = recordings.without_pauses(speech(*PROSE))
FILLER = "".join(f" w{index}" for index in range(70))


@pytest.mark.parametrize(
    ("ending", "opening", "lead_in_words", "joined"),
    [
        (" in the fifteenth century.", " The fifteenth century, but then", None, " in the fifteenth century, but then"),
        (" in the fifteenth century", " fifteenth century. But then", None, " in the fifteenth century. But then"),
        (" we saw the old har", " the old harbour wall", None, " we saw the old harbour wall"),
        (" we saw the wall.", " Then we left", 0, " we saw the wall. Then we left"),
        (" we saw the wall.", " It was late", 2, " we saw the wall. It was late"),
        (" said Ossoli.", " sad Osolly, and left", 2, " said Ossoli, and left"),
        (
            " left, right, left, right.",
            " Left, right, left, right, halt",
            2,
            " left, right, left, right, left, right, halt",
        ),
    ],
    ids=["false stop", "missing stop", "cut word", "lead-in skipped", "timed too early", "misheard", "repeated"],
)
def test_the_later_window_decides_what_follows_the_cut(
    base, script, monkeypatch, ending, opening, lead_in_words, joined
):
    async def time_tokens(task, attempt, tokens, padding_samples):
        starts_word = [task.model.token_bytes(token).startswith(b" ") for token in tokens]
        is_lead_in = np.cumsum(starts_word) <= (lead_in_words or 0)
        cut = attempt.window.lead_in_seconds
        return [(0.1, 0.5) if early else (cut + 0.1, cut + 0.5) for early in is_lead_in]

    def reply(request):
        is_first = np.array_equal(request.clip.samples[-1000:], TIGHT[: len(request.clip.samples)][-1000:])
        return 0, FILLER + ending if is_first else opening + FILLER, len(request.clip.samples) / RATE

    monkeypatch.setattr(word_times, "_time_tokens", time_tokens)
    script(reply)
    transcript = base.transcribe(TIGHT, language="en", compression_ratio_threshold=None)
    assert transcript.text.replace(FILLER, "").replace(FILLER.strip(), "") == joined
    logprobs = [piece for segment in transcript.segments for piece, _ in segment.token_logprobs]
    assert b"".join(logprobs).decode().strip() == transcript.text


@pytest.mark.parametrize(
    ("opening", "times", "lead_in_words", "joined"),
    [
        ("397 today", [(1.1, 2.1), (2.3, 2.7)], 1, "call three nine seven today"),
        ("3971234 today", [(1.1, 3.5), (3.6, 4)], 0, "call 3971234 today"),
        ("3971 today", [(1.1, 2.6), (2.7, 3)], 1, "call 3971 today"),
        ("today", [(2.3, 2.7)], 0, "call three nine seven today"),
        ("97 a", [(1.4, 2), (2.05, 2.15)], 2, "call three nine seven a"),
    ],
    ids=["in figures", "a figure goes on", "by one digit", "lead-in skipped", "a word that the earlier lacks"],
)
def test_a_transducer_writes_a_number_once_though_two_windows_spell_it_differently(
    opening, times, lead_in_words, joined
):
    ending = ["call", "three", "nine", "seven"]
    seam = seams._seam_by_token_times([(0.6, 1), (1, 1.3), (1.3, 1.6), (1.6, 2)], times, lead_in_words)
    kept = ending[: len(ending) - seam.replaced_words]
    assert " ".join(kept + opening.split()[seam.repeated_words :]) == joined


@pytest.fixture(scope="module")
def exact():
    """In int8, a comma or a stop can depend on the processor."""
    with asr.Transcriber("base", device="cpu", exact=True) as transcriber:
        yield transcriber


@pytest.mark.parametrize("hints", [{}, {"hotwords": "Gutenberg, Subiaco"}, {"prompt": "Notes from a long day."}])
def test_no_sentence_is_broken_at_a_cut(exact, hints):
    """The cut falls into a pause in the middle of a sentence."""
    opening = recordings.without_pauses(speech("train", "kitchen", "science"))
    garden = recordings.without_pauses(speech("garden"))
    [word] = [word for word in words_of(exact.transcribe(garden, word_timestamps=True)) if word.word == " my"]
    cut = round((word.start - 0.05) * RATE)
    recording = join(opening, garden[:cut], silence(0.7), garden[cut:], speech("phrase"))
    transcript = exact.transcribe(recording, language="en", **hints)
    assert "Every morning my neighbo" in transcript.text.replace(",", "")
    assert normalise(text("phrase")) in normalise(transcript.text)
