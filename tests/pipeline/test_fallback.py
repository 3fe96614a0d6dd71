"""The checks on a window, with a model that is made to fail."""

import asyncio
import logging

import numpy as np
import pytest

from asr import ModelError
from asr.audio import VoiceDetector
from asr.pipeline import fallback
from asr.pipeline.fallback import MAX_PASSES
from asr.timing import attention
from tests.pipeline.expectations import assert_text, codes
from tests.recordings import RATE, join, silence, speech, text
from tests.servers import wait_for

TWO = speech("garden", "train")


def first_only(*pieces):
    return lambda request: None if request.is_retry else pieces


def test_a_loop_is_retried_and_each_decision_is_logged(base, script, caplog):
    script(first_only(0, " Every morning" * 24), ended=False)
    with caplog.at_level(logging.DEBUG, "sayso.checks"):
        transcript = base.transcribe(TWO, language="en")
    assert_text(transcript.text, text("garden", "train"))
    assert transcript.warnings == () and "repetition" in caplog.text and "retry (split at pauses) wins" in caplog.text


def test_a_windows_retries_are_bounded(base, script):
    requests = script(lambda request: (0, " Every morning" * 24), ended=False, logprob=-2)
    assert "Every morning" in base.transcribe(TWO, language="en", fallback_step=0.05).text
    assert 3 < sum(len(request.clip.samples) for request in requests) / len(TWO) <= MAX_PASSES + 1


def test_a_retry_knows_the_text_before_it(base, script):
    requests = script(first_only(0, f" {text('garden')}", 8.6))
    base.transcribe(TWO, language="en")
    assert text("garden").encode() in b"".join(requests[0].clip.model.all_token_bytes(requests[1].sequences[0].tokens))


def test_a_window_that_a_prompt_derails_is_decoded_whole_without_it(base, script):
    requests = script(first_only(0, " To be continued.", 9, 9), logprob=-2)
    transcript = base.transcribe(TWO, language="en", prompt="Subiaco")
    assert_text(transcript.text, text("garden", "train"))
    assert len(requests[1].clip.samples) == len(requests[0].clip.samples) and codes(transcript) == ["hint_unused"]


def test_a_retry_does_not_win_by_its_length(base, script):
    once = (0, " Please close the window before you leave.", 2.6)
    script(
        lambda request: (
            (0, " Please close the window before you leave, and then lock up.", 2.6) if request.is_retry else once
        ),
        logprob=-1.2,
    )
    assert base.transcribe(speech("phrase"), language="en").text == text("phrase")


@pytest.mark.parametrize(("logprob", "no_speech"), [(-0.9, 0.3), (-3, 0.3), (-0.5, 0.9), (-3, 0.9)])
def test_doubt_alone_drops_no_clear_speech(base, script, logprob, no_speech):
    script(lambda request: (0, " Stop.", 0.8), logprob=logprob, no_speech=no_speech)
    assert base.transcribe(speech("word"), language="en").text == "Stop."


@pytest.mark.parametrize(
    ("logprob", "no_speech", "kept"), [(-0.85, 0.55, True), (-1.5, 0.1, False), (-0.1, 0.65, False)]
)
def test_weak_voice_activity_needs_a_second_sign(base, script, monkeypatch, logprob, no_speech, kept):
    monkeypatch.setattr(VoiceDetector, "probabilities", lambda _, samples: np.full(len(samples) // 512, 0.3))
    script(lambda request: (0, " Stop.", 0.8), logprob=logprob, no_speech=no_speech)
    transcript = base.transcribe((speech("word"), RATE), language="en")
    assert transcript.text == "Stop." * kept
    quoted = [(each.code, "'Stop.'" in each.message) for each in transcript.warnings]
    assert quoted == [("hallucination", True)] * (not kept)


def test_a_loop_that_cannot_be_mended_is_written_once_with_a_warning(base, script):
    requests = script(lambda request: (0, " Please close" * 24), ended=False)
    transcript = base.transcribe((speech("phrase")[: round(1.5 * RATE)], RATE), language="en")
    assert [request.search.params.temperature for request in requests] == [0, 0, 0.2, 0.4, 0.6, 0.8, 1]
    assert transcript.text == "Please close"
    assert [(each.code, each.start, round(each.end, 1)) for each in transcript.warnings] == [("repetition", 0, 1.5)]


@pytest.mark.parametrize(
    "said",
    [
        (0, f" {text('garden')}", 8.6),
        (0, " Every", 0.4, 8.8, f" {text('train')}", 16.3),
        (0, " Every morning", 16.3),
        (0,),
    ],
    ids=["stops early", "skips", "too few words", "says nothing"],
)
def test_speech_with_no_text_is_decoded_again(base, script, said):
    script(first_only(*said))
    transcript = base.transcribe(TWO, language="en")
    assert_text(transcript.text, text("garden", "train"))
    assert transcript.warnings == ()


def test_speech_that_never_gets_text_is_reported(base, script):
    script(lambda request: (0,))
    transcript = base.transcribe((join(silence(10), speech("phrase")), RATE), language="en")
    assert transcript.text == "" and codes(transcript) == ["missing_text"]
    assert 9.5 < transcript.warnings[0].start < transcript.warnings[0].end < 13


def test_text_with_no_speech_under_it_is_dropped(base, script):
    phrase = speech("phrase")
    end = 2 * len(phrase) / RATE + 2
    first, second = " One two three four five six seven eight.", " Red green blue black white grey pink brown."
    script(first_only(0, first, 2.7, 3.4, " Thanks for watching!", 4, 4.7, second, end))
    transcript = base.transcribe(join(phrase, silence(2), phrase), language="en")
    assert transcript.text == (first + second).strip() and codes(transcript) == ["hallucination"]


def test_a_sentence_that_breaks_off_is_not_finished(base, script):
    script(first_only(0, " Every morning my neighbor waters the plants, and then she goes home to have her lunch.", 6))
    said = base.transcribe(speech("garden"), language="en", end=1.8).text  # just as "the" begins
    assert said.removesuffix(" the") == "Every morning my neighbor waters"


@pytest.mark.parametrize("again", [" just before midnight,", " And then we all went home."])
def test_a_loop_after_the_last_word_is_cut_off_with_no_retry(base, script, again):
    requests = script(first_only(0, f" {text('train')}", again * 12), ended=False)
    assert base.transcribe(speech("train"), language="en").text == text("train")
    assert len(requests) == 1


def test_a_slow_speaker_is_not_replaced_by_parts_that_have_no_more_words(base, script):
    whole = (0, " Please close the window. Please close the door.", 6.6)
    requests = script(lambda request: (0, " Clothes, the, wind, oh, ...") if request.is_retry else whole)
    phrase = speech("phrase")
    assert base.transcribe(join(phrase, silence(1), phrase), language="en").text == whole[1].strip()
    assert len(requests) > 1


def test_unsure_text_falls_back_and_is_reported(base, script):
    requests = script(lambda request: (0, " Yes.", 0.8), logprob=-2)
    assert codes(base.transcribe((speech("word"), RATE), language="en", fallback_step=0.5)) == ["low_confidence"]
    assert [request.search.params.temperature for request in requests] == [0, 0, 0.5, 1]


def test_a_clause_that_is_skipped_under_one_long_phrase_is_found_by_alignment(base, script):
    said = text("garden", "train").replace(" The last train left the station just before midnight,", "")
    script(first_only(0, f" {said}", 16.3))
    assert_text(base.transcribe(TWO, language="en").text, text("garden", "train"))


@pytest.mark.parametrize("goes_on", [True, False])
def test_a_later_sentence_that_is_written_in_place_of_an_earlier_one_is_mended(base, script, goes_on):
    jumped_ahead = (0, f" {text('phrase', 'train')}", 8.6, 8.6)
    went_on = (f" {text('train')}", 16.3)
    script(first_only(*jumped_ahead, *went_on * goes_on))
    assert_text(base.transcribe(TWO, language="en").text, text("garden", "train"))


def test_a_retry_does_not_win_by_skipping_doubtful_words(base, script):
    whole = (0, f" {text('garden', 'train')}", 16.3)
    script(lambda request: whole if not request.is_retry else (0, whole[1][:-50], 16.3), logprob=-0.6)
    assert base.transcribe(TWO, language="en").text == text("garden", "train")


@pytest.fixture
def fading_voice_activity(monkeypatch):
    """The detector gets used to the speech, and hears it clearly only for so many frames."""
    probabilities = VoiceDetector.probabilities

    def install(clear_frames):
        def fading(detector, samples):
            first_frame = getattr(detector, "frames_heard", 0)
            detector.frames_heard = first_frame + len(samples) // 512
            is_fresh = np.arange(first_frame, detector.frames_heard) < clear_frames
            return probabilities(detector, samples) * np.where(is_fresh, 1, 0.4)

        monkeypatch.setattr(VoiceDetector, "probabilities", fading)

    return install


def test_repeats_that_the_voice_detector_has_got_used_to_are_kept(base, script, fading_voice_activity):
    fading_voice_activity(clear_frames=90)
    script(lambda request: (0, " Yes." * (1 if len(request.clip.samples) < 2 * RATE else 40), 0.9), no_speech=0.7)
    assert base.transcribe(join(*[speech("word")] * 10), language="en").text.count("Yes") == 10


def test_real_repeats_are_not_taken_for_a_loop_after_the_last_word(base, script, fading_voice_activity, monkeypatch):
    def first_token_takes_all(scores, positions):
        return np.where(np.arange(positions.stop - positions.start) == 0, 0, scores.shape[2] - 1)

    monkeypatch.setattr(attention, "follow_attention", first_token_takes_all)
    fading_voice_activity(clear_frames=60)
    script(first_only(0, " Yes" * 48), ended=False)
    assert base.transcribe(join(*[speech("word")] * 10), language="en").text.count("Yes") == 10


def test_a_retry_does_not_win_by_saying_nothing(base, script):
    script(lambda request: (0,) if request.is_retry else (0, " Yes, as it were.", 0.8), logprob=-4)
    assert base.transcribe(speech("word"), language="en").text == "Yes, as it were."


def test_a_retry_that_fails_leaves_no_sibling_holding_its_clip(base, script, monkeypatch):
    script(first_only(0, " Every morning" * 24), ended=False)
    attempt, has_failed, siblings = fallback.WindowDecoder._attempt, asyncio.Event(), []

    async def first_part_fails(decoder, window, *arguments):
        if window is decoder.window:
            return await attempt(decoder, window, *arguments)
        siblings.append(asyncio.current_task())
        if len(siblings) == 1:
            raise ModelError("out of order")
        await has_failed.wait()  # as a slow one would
        return await attempt(decoder, window, *arguments)

    monkeypatch.setattr(fallback.WindowDecoder, "_attempt", first_part_fails)
    with pytest.raises(ModelError, match="out of order"):
        base.transcribe(TWO, language="en")
    siblings[0].get_loop().call_soon_threadsafe(has_failed.set)
    wait_for(lambda: all(each.done() for each in siblings))
    assert len(siblings) > 1
    wait_for(lambda: base.status().used_page_bytes == 0)
