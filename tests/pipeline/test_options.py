"""Each option is honoured, or refused with the reason."""

import numpy as np
import pytest

import asr
from asr.engine.engine import EngineThread
from asr.engine.requests import GenerateRequest
from tests import recordings
from tests.pipeline.expectations import assert_on_time, assert_text, codes, normalise
from tests.recordings import RATE, join, silence, speech, text

GARDEN, TRAIN = speech("garden"), speech("train")
APART = join(GARDEN, silence(4), TRAIN)  # two windows


@pytest.fixture
def prompts(base, monkeypatch):
    """The text in the prompt of each generation."""
    seen, submit = [], EngineThread.submit

    def spy(engine, request):
        if isinstance(request, GenerateRequest):
            seen.append(b"".join(map(request.clip.model.token_bytes, request.sequences[0].tokens)).decode())
        return submit(engine, request)

    monkeypatch.setattr(EngineThread, "submit", spy)
    return seen


def test_a_part_keeps_the_clock_of_the_whole(base):
    transcript = base.transcribe(join(APART, silence(1), GARDEN), start=10, end=len(APART) / RATE)
    assert_text(transcript.text, text("train"))
    assert_on_time(transcript.segments, TRAIN, len(GARDEN) / RATE + 4)
    with pytest.raises(asr.InputError, match="past its end"):
        base.transcribe(GARDEN, start=100)


def test_channels_are_speakers_in_time_order(base, tmp_path):
    agent, customer = join(GARDEN, silence(10), speech("phrase")), join(silence(9.5), TRAIN)
    call = recordings.write(tmp_path / "x.wav", recordings.channels(agent, customer), codec="pcm_mulaw", rate=8000)
    transcript = base.transcribe(call, channel_names="agent,customer", word_timestamps=True)
    assert_text(transcript.text, text("garden", "train", "phrase"))
    assert_text("".join(each.text for each in transcript.segments if each.speaker == "customer"), text("train"))
    assert all(word.speaker == each.speaker for each in transcript.segments for word in each.words)
    assert_text(base.transcribe(call).text, text("garden", "train", "phrase"))
    with pytest.raises(asr.InputError, match="3 names for 2"):
        base.transcribe(call, channel_names="a,b,c")


def test_identical_channels_are_transcribed_once(base):
    transcript = base.transcribe(recordings.channels(GARDEN, 0.9 * GARDEN), split_channels=True)
    assert_text(transcript.text, text("garden"))
    assert {each.speaker for each in transcript.segments} == {"A"} and codes(transcript) == ["duplicate_channel"]


@pytest.mark.parametrize("vad", [True, False])
def test_without_vad_no_audio_is_skipped(base, script, vad):
    requests, recording = script(lambda request: None), join(silence(8), GARDEN, silence(8))
    assert_text(base.transcribe(recording, language="en", vad=vad).text, text("garden"))
    heard_samples = sum(len(request.clip.samples) for request in requests if not request.is_retry)
    assert heard_samples < len(GARDEN) + 2 * RATE if vad else heard_samples == len(recording)


def test_without_time_tokens_segments_follow_the_pauses(base):
    transcript = base.transcribe(join(GARDEN, silence(1.5), TRAIN), timestamps=False)
    later = [each for each in transcript.segments if each.start > len(GARDEN) / RATE]
    assert_text("".join(each.text for each in later), text("train"))
    assert_on_time(later, TRAIN, len(GARDEN) / RATE + 1.5)


def test_an_allow_list_limits_detection(base):
    assert base.transcribe(speech("spanish-school"), languages=["English", "es-MX"]).language == "es"
    assert base.transcribe(speech("spanish-school"), languages="de,it").language in ("de", "it")


def test_speech_outside_the_allow_list_is_reported(base):
    [warning] = base.transcribe(speech("spanish-family"), languages="en,de", no_speech_threshold=None).warnings[:1]
    assert warning.code == "uncertain_language" and "sounds like Spanish" in warning.message


def test_translation(base):
    assert "children" in base.transcribe(speech("spanish-school"), task="translate").text


def test_the_prompt_holds_for_every_window_and_has_no_hotwords(base, prompts):
    transcript = base.transcribe(APART, hotwords="Okonkwo, Vasquez", prompt="My neighbour <|endoftext|>", language="en")
    assert prompts == [" My neighbour <|endoftext|>"] * 2
    assert transcript.warnings == ()


def test_too_long_a_prompt_is_reported(base):
    assert "hint_trimmed" in codes(base.transcribe(GARDEN, prompt=" ".join(f"name{index}" for index in range(300))))


def test_conditioning_shows_a_window_the_text_before_it(base, prompts):
    base.transcribe(APART, condition_on_previous_text=True, language="en")
    assert [normalise(each).split() for each in prompts] == [[], normalise(text("garden")).split()]


def test_a_window_does_not_hear_again_the_words_that_it_is_shown(base, script):
    recording = recordings.without_pauses(speech("garden", "train", "kitchen", "science", "phrase"))
    requests = script(lambda request: None)
    base.transcribe(recording, condition_on_previous_text=True, language="en")
    heard = [len(request.clip.samples) for request in requests if not request.is_retry]
    assert len(heard) == 2 and sum(heard) <= len(recording)


def test_a_cap_on_tokens_is_honoured_and_reported(base):
    transcript = base.transcribe(GARDEN, max_tokens=6)
    assert sum(len(each.tokens) for each in transcript.segments) == 6 and codes(transcript) == ["token_limit"]


def test_a_seed_repeats_and_another_differs(base):
    first, again, other = (
        base.transcribe(GARDEN, temperature=1.5, seed=seed, max_tokens=20).text for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize(
    "options",
    [
        {"beam_size": 5, "patience": 2, "length_penalty": 0.6},
        {"beam_size": 3, "repetition_penalty": 1.1, "presence_penalty": 0.1, "frequency_penalty": 0.1},
        {"temperature": 0.5, "best_of": 3, "top_k": 5, "top_p": 0.9, "min_p": 0.1, "seed": -1},
    ],
)
def test_every_kind_of_search_reaches_the_engine_and_transcribes(base, script, options):
    requests = script(lambda request: None)
    assert_text(base.transcribe(GARDEN, **options).text, text("garden"))
    assert {name: getattr(requests[0].search.params, name) for name in options} == options


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beam_size": 17}, "beam_size must be from 1 to 16, not 17"),
        ({"top_p": 0}, "top_p must be above 0 and at most 1"),
        ({"temperature": float("nan")}, "temperature must be from 0 to 2"),
        ({"beam_size": "5"}, "beam_size must be a whole number"),
        ({"task": "summarise"}, "task must be transcribe or translate"),
        ({"language": "klingon"}, "does not know Klingon"),
        ({"language": "yue"}, "does not know Cantonese"),
        ({"beam_size": 2, "temperature": 0.5}, "beam search needs temperature 0"),
        ({"start": 5, "end": 4}, "must come after start"),
        ({"punctuation": False}, "cannot turn punctuation off"),
        ({"suppress_tokens": [10**6]}, "suppress_tokens from -1 to 51864"),
        ({"prompt": "a" * 100_001}, "at most 100,000 characters"),
        ({"beams": 5}, "'beams' is not one of the Options"),
        ({"model": "small"}, "not loaded"),
    ],
)
def test_refusals_name_the_cause(base, options, message):
    with pytest.raises(asr.OptionError, match=message):
        base.stream(np.zeros(1), **options)
