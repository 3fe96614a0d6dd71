"""The drop-in, called as programs call faster-whisper."""

import dataclasses
import gc
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import asr
from asr.faster_whisper import BatchedInferencePipeline, WhisperModel
from asr.faster_whisper.arguments import warn_once
from tests.pipeline.expectations import assert_text
from tests.recordings import gain, join, noise, path, silence, speech, text

ENGLISH = ["garden", "train", "kitchen", "science", "hello"]


@pytest.fixture(scope="module")
def model():
    model = WhisperModel("base", device="cpu", compute_type="int8")
    yield model
    model.transcriber.close()


def said(result):
    return "".join(segment.text for segment in result[0])


def test_the_results_have_their_fields(model):
    segments, info = model.transcribe(str(path("spanish-school")), word_timestamps=True)
    assert (info.language, info.language_probability) == info.all_language_probs[0]
    assert info.language == "es" and info.language_probability > 0.5
    assert sum(probability for _, probability in info.all_language_probs) == pytest.approx(1, abs=1e-4)
    assert info.duration == info.duration_after_vad == pytest.approx(8.496, abs=0.001)
    assert info.transcription_options.beam_size == 5 and info.vad_options is None
    segments = list(segments)
    assert [segment.id for segment in segments] == list(range(1, len(segments) + 1))
    assert_text(said([segments]), text("spanish-school"))
    for segment in segments:
        assert "".join(word.word for word in segment.words) == segment.text
        assert json.dumps(segment._asdict()) == json.dumps(dataclasses.asdict(segment))


def test_the_defaults_lose_no_words_and_invent_none(model):
    talk = join(speech(*ENGLISH[:3]), noise(32, -45), speech(*ENGLISH[3:]), silence(5))
    assert_text(said(model.transcribe(talk)), text(*ENGLISH))
    result = BatchedInferencePipeline(model).transcribe(talk, batch_size=4)
    assert_text(said(result), text(*ENGLISH))
    assert 38 < result[1].duration_after_vad < 46


@pytest.mark.parametrize("seconds", [0, 5])
def test_silence_gives_no_segments_and_still_a_language(model, seconds):
    for each in (model, BatchedInferencePipeline(model)):
        segments, info = each.transcribe(silence(seconds))
        assert list(segments) == [] and info.language in model.supported_languages
    assert model.detect_language(silence(seconds))[0] in model.supported_languages


def test_nothing_is_decoded_until_segments_are_read_and_dropping_them_stops_the_work(model):
    status = model.transcriber.status
    before = status().encoder_runs
    _, info = model.transcribe(speech("science"), language="en")
    assert (info.language_probability, info.all_language_probs, status().encoder_runs) == (1, None, before)

    assert model.transcribe(speech(*ENGLISH * 2), beam_size=1)[1].language == "en"
    gc.collect()
    deadline = time.monotonic() + 30
    while status().used_page_bytes:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_language_is_told_past_a_long_silence(model):
    language, probability, ranked = model.detect_language(join(silence(35), speech("mandarin")), vad_filter=True)
    assert ranked[0] == (language, probability) and language == "zh" and len(ranked) == 99


def test_clips_keep_the_recordings_clock(model):
    talk, end = join(speech("word"), silence(3), speech("phrase"), speech("word")), 3.9 + 2.73
    [segment], _ = model.transcribe(talk, clip_timestamps=f"3.5,{end},100", word_timestamps=True)
    assert_text(segment.text, text("phrase"))
    assert 3.5 <= segment.words[0].start < 4.4 and segment.end <= end

    clips = [{"start": 3.5, "end": end}, {"start": 0, "end": 1.5}]
    segments = list(BatchedInferencePipeline(model).transcribe(talk, clip_timestamps=clips)[0])
    assert [{"start": each.start, "end": each.end} for each in segments] == [pytest.approx(clip) for clip in clips]
    assert_text(said([segments]), text("phrase", "word"))


@pytest.mark.parametrize("clips", ["0", "0,4,4"])
def test_an_array_may_be_refilled_once_the_call_returns(model, clips):
    buffer = join(speech("word"), silence(4), speech("phrase"))
    result = model.transcribe(buffer, language="en", clip_timestamps=clips)
    buffer[:] = 0
    assert_text(said(result), text("word", "phrase"))


def test_vad_parameters_decide_what_is_heard(model):
    talk = join(speech("word"), silence(3), speech("phrase"))
    result = model.transcribe(talk, "en", vad_filter=True, vad_parameters={"min_speech_duration_ms": 1500})
    assert_text(said(result), text("phrase"))
    assert result[1].vad_options.min_speech_duration_ms == 1500


def test_threads_share_batches(model):
    def transcribe(name):
        return said(model.transcribe(gain(speech(name), -1), language="en", beam_size=1))

    with ThreadPoolExecutor(3) as pool:
        futures, most_running = [pool.submit(transcribe, name) for name in ENGLISH[:3]], 0
        while not all(future.done() for future in futures):
            most_running = max(most_running, model.transcriber.status().running_requests)
            time.sleep(0.002)
    assert most_running > 1
    assert_text("".join(future.result() for future in futures), text(*ENGLISH[:3]))


@pytest.fixture
def options_of(model, monkeypatch):
    def options_of(**arguments):
        seen, stream = [], model.transcriber.stream
        with monkeypatch.context() as patch:
            patch.setattr(
                model.transcriber, "stream", lambda *given, **more: seen.append(given) or stream(*given, **more)
            )
            model.transcribe(silence(0), **arguments)
        return seen[0][1]

    warn_once.cache_clear()
    return options_of


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, {"vad": False, "beam_size": 5, "condition_on_previous_text": True, "fallback_step": 0.2}),
        ({"temperature": 0}, {"temperature": 0, "fallback_step": None}),
        ({"temperature": [0.5, 0.75, 1.0]}, {"temperature": 0.5, "fallback_step": 0.25, "beam_size": 1, "best_of": 5}),
        ({"initial_prompt": [2425, 11], "hotwords": "Ann, Bo"}, {"prompt": " Hello,", "hotwords": ("Ann", "Bo")}),
        ({"hotwords": "Ann Bo"}, {"hotwords": ("Ann", "Bo")}),
        ({"multilingual": True, "language": "de"}, {"language_per_window": True, "language": None}),
        ({"suppress_tokens": None, "max_new_tokens": 9}, {"suppress_tokens": (), "max_tokens": 9}),
        ({"task": "translate", "log_prob_threshold": None}, {"task": "translate", "logprob_threshold": None}),
    ],
)
def test_arguments_become_options_with_no_warning(options_of, caplog, arguments, expected):
    options = options_of(**arguments)
    assert {name: getattr(options, name) for name in expected} == expected
    assert not caplog.records


@pytest.mark.parametrize("arguments", [{"prefix": "So"}, {"no_repeat_ngram_size": 3}, {"temperature": [0, 0.1, 0.9]}])
def test_an_argument_that_is_not_honoured_is_warned_of_once(options_of, caplog, arguments):
    options_of(**arguments)
    options_of(**arguments)
    [record] = caplog.records
    assert record.name == "faster_whisper" and record.message.startswith(*arguments)


def test_wrong_arguments_are_value_errors_at_the_call(model):
    for arguments in ({"language": "elvish"}, {"task": "summarise"}, {"clip_timestamps": "5,2"}, {"beam_size": 0}):
        with pytest.raises(ValueError, match=r"elvish|task|clip|beam_size"):
            model.transcribe(silence(1), **arguments)
    with pytest.raises(asr.OptionError, match="compute_type must be one of"):
        WhisperModel("tiny", compute_type="int4")
