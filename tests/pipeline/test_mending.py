"""The checks on a window, with a model that is made to fail."""

from concurrent.futures import Future

import pytest

from asr.engine.engine import EngineThread
from asr.engine.requests import Generate, Generated
from asr.sampling.plan import Hypothesis
from tests.pipeline.expectations import assert_text, codes
from tests.recordings import RATE, join, silence, speech, text

TWO = speech("garden", "train")


@pytest.fixture
def script(base, monkeypatch):
    """`script(reply)`: where `reply(request)` gives text and seconds, the model says those. Returns the requests."""
    model, submit, requests = base._families["base"], EngineThread.submit, []

    def tokens(piece):
        return model.tokenise(piece) if isinstance(piece, str) else [model.vocabulary.first_timestamp + int(piece * 50)]

    def install(reply, ended=True, logprob=-0.1):
        def scripted(engine, request):
            requests.extend([request] if isinstance(request, Generate) else [])
            if not isinstance(request, Generate) or (pieces := reply(request)) is None:
                return submit(engine, request)
            said, future = tuple(token for piece in pieces for token in tokens(piece)), Future()
            future.set_result(Generated(Hypothesis(said, (logprob,) * len(said), logprob * len(said), ended), 0.0))
            return future

        monkeypatch.setattr(EngineThread, "submit", scripted)
        return requests

    return install


def first_only(*pieces):
    return lambda request: None if request.is_retry else pieces


def test_a_loop_is_retried_without_the_approximation(base, script):
    requests = script(first_only(0, " Every morning" * 24), ended=False)
    transcript = base.transcribe(TWO, language="en")
    assert_text(transcript.text, text("garden", "train"))
    assert [request.clip.approximate for request in requests] == [True, False] and transcript.warnings == ()


def test_a_loop_that_cannot_be_mended_is_written_once_with_a_warning(base, script):
    requests = script(lambda request: (0, " Yes, indeed" * 16), ended=False)
    transcript = base.transcribe(speech("word"), language="en")
    assert [request.search.plan.temperature for request in requests] == [0, 0, 0.2, 0.4, 0.6, 0.8, 1]
    assert transcript.text == "Yes, indeed"
    assert [(each.code, each.start, round(each.end, 1)) for each in transcript.warnings] == [("repetition", 0, 0.9)]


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
    transcript = base.transcribe(join(silence(10), speech("phrase")), language="en")
    assert transcript.text == "" and codes(transcript) == ["missing_text"]
    assert 9.5 < transcript.warnings[0].start < transcript.warnings[0].end < 13


def test_text_with_no_speech_under_it_is_dropped(base, script):
    phrase = speech("phrase")
    end = 2 * len(phrase) / RATE + 2
    script(
        first_only(0, " One two three four.", 2.7, 3.4, " Thanks for watching!", 4, 4.7, " Five six seven eight.", end)
    )
    assert (
        base.transcribe(join(phrase, silence(2), phrase), language="en").text
        == "One two three four. Five six seven eight."
    )


def test_a_sentence_that_breaks_off_is_not_finished(base, script):
    script(first_only(0, " Every morning my neighbor waters the plants, and then she goes home to have her lunch.", 6))
    said = base.transcribe(speech("garden"), language="en", end=1.8).text  # just as "the" begins
    assert said.removesuffix(" the") == "Every morning my neighbor waters"


def test_unsure_text_falls_back_and_is_reported(base, script):
    requests = script(lambda request: (0, " Yes.", 0.8), logprob=-2)
    assert codes(base.transcribe(speech("word"), language="en", fallback_step=0.5)) == ["low_confidence"]
    assert [request.search.plan.temperature for request in requests] == [0, 0.5, 1]
