"""The live session, with Whisper base. Nothing depends on how fast the machine decodes."""

import asyncio
import io
import time
from itertools import pairwise

import numpy as np
import pytest

import asr
from asr import LiveSettings
from tests import recordings
from tests.pipeline.expectations import assert_on_time, assert_text
from tests.recordings import RATE, chord, gain, join, noise, silence, speech, without_pauses
from tests.servers import wait_for

MANUAL = LiveSettings(detect_turns=False, incremental=False)


def spoken(transcriber, samples, seconds=0.8):
    """Yield chunks, each once the engine has done with the one before."""

    def is_idle():
        time.sleep(0.02)
        status = transcriber.status()
        return not (status.running_requests or status.waiting_requests or status.used_page_bytes)

    for first in range(0, len(samples), round(seconds * RATE)):
        yield samples[first : first + round(seconds * RATE)]
        wait_for(is_idle)


def of(events, *types):
    return [event for event in events if event.type in types]


def said(events):
    return "".join(event.text for event in of(events, "final")).strip()


def test_unbroken_speech_is_shown_and_made_final_while_it_goes_on(base):
    clip = without_pauses(speech("garden", "train"))
    samples, events = join(silence(2), clip, silence(1.5)), []

    def waiting_for_words():
        """Go on only once there are final words for the audio so far, however slow the machine is."""
        for count, part in enumerate(np.split(samples, [7 * RATE, 11 * RATE, 15 * RATE])):
            wait_for(lambda count=count: len(of(events, "final")) >= count)
            yield from spoken(base, part)

    for event in base.live(waiting_for_words(), language="en"):
        events.append(event)
    types, [completed] = [event.type for event in events], of(events, "completed")
    assert types[0] == "speech_started" and types[-1] == "completed"
    early = events[: types.index("speech_stopped")]
    assert len(of(early, "final")) >= 3 and any(event.text for event in of(early, "tentative"))
    assert of(events, "tentative")[-1].text == ""
    assert said(events) == completed.text == completed.transcript.text
    assert_text(completed.text, recordings.text("garden", "train"))
    words = [word for event in of(events, "final") for word in event.words]
    assert "".join(word.word for word in words).strip() == completed.text
    assert all(before.start <= before.end <= after.start for before, after in pairwise(words))
    assert_on_time(words, clip, 2)
    assert base.status().used_page_bytes == 0


def test_a_detected_language_is_not_made_final_too_soon(base):
    events = list(base.live(spoken(base, speech("spanish-family"), 1.2)))
    assert {event.segment.language for event in of(events, "final")} == {"es"}
    assert_text(said(events), recordings.text("spanish-family"), most_wer=0.4)


def test_hotwords_hold_in_drafts(base):
    events = list(base.live(spoken(base, speech("garden")[: 5 * RATE], 1.6), language="en", hotwords=["neighbour"]))
    assert "neighbour" in said(events)


def test_a_translation_becomes_final_with_no_word_times(base):
    events = list(base.live([speech("spanish-family")], language="es", task="translate"))
    assert "family" in said(events) and not any(event.words for event in events)


def test_a_burst_longer_than_the_buffer_is_slowed_and_not_lost(base):
    names = ("garden", "train", "kitchen", "science")
    session = base.live([without_pauses(speech(*names))], language="en", settings=LiveSettings(max_buffer_seconds=2))
    assert_text(said(list(session)), recordings.text(*names))


def test_turns_by_hand_have_the_text_of_the_file_and_a_cleared_one_has_none(base):
    with base.live(language="en", settings=MANUAL) as session:
        assert not session.commit()
        session.feed(speech("train"))
        session.clear()
        session.feed(speech("phrase"))
        assert session.commit() and not session.commit()
        session.feed(silence(0.1))
        session.end()
        events = list(session)
    assert [event.text for event in of(events, "completed")] == [base.transcribe(speech("phrase")).text, ""]
    assert of(events, "completed")[0].start == pytest.approx(len(speech("train")) / RATE)
    with pytest.raises(asr.SaysoError, match="has ended"):
        session.feed(silence(1))


def test_async_chunks_of_bytes_at_another_rate(base, tmp_path):
    pcm = recordings.write(tmp_path / "a.wav", speech("phrase"), rate=44_100).read_bytes().partition(b"data")[2][4:]

    async def chunks():
        for first in range(0, len(pcm), 4411):
            yield pcm[first : first + 4411]

    async def listen():
        return [event async for event in base.live(chunks(), sample_rate=44_100, language="en")]

    assert_text(said(asyncio.run(listen())), recordings.text("phrase"))


def test_silence_clicks_and_music_start_no_turn(base):
    ticks = join(*[noise(0.01, -6), silence(0.5)] * 4)
    assert list(base.live(spoken(base, join(silence(2), ticks, chord(4), noise(2, -30))), language="en")) == []


def test_a_noise_that_passes_for_a_voice_starts_no_turn(base, monkeypatch):
    monkeypatch.setattr(asr.VoiceDetector, "probabilities", lambda _, samples: np.full(len(samples) // 512, 0.7))
    runs = base.status().encoder_runs
    assert list(base.live(spoken(base, chord(1.6)), language="en")) == [] and base.status().encoder_runs > runs


def test_one_word_is_a_turn(base):
    assert_text(said(list(base.live(spoken(base, join(silence(1), speech("word"), silence(1)), 0.4)))), "yes")


@pytest.mark.parametrize(
    ("decibels", "changes", "turns"),
    [(-30, {}, 2), (-30, {"threshold": 0.2}, 3), (-30, {"ignore_background": False}, 3), (-10, {}, 3)],
)
def test_a_talker_far_below_the_caller_starts_no_turn(base, decibels, changes, turns):
    phrase = join(speech("phrase"), silence(1.5))
    settings = LiveSettings(**{"ignore_background": True, "incremental": False} | changes)
    events = list(base.live([join(phrase, gain(phrase, decibels), phrase)], language="en", settings=settings))
    assert len(of(events, "speech_started")) == len(of(events, "completed")) == turns


def test_turns_do_not_depend_on_how_the_audio_is_split(base):
    samples, times = join(silence(1), speech("phrase"), silence(1.5), speech("word")), set()
    for step in (333, len(samples)):
        chunks = [samples[first : first + step] for first in range(0, len(samples), step)]
        events = list(base.live(chunks, language="en", settings=LiveSettings(incremental=False)))
        times.add(tuple((event.start, event.end) for event in of(events, "committed")))
    assert [len(each) for each in times] == [2]


def test_a_failed_turn_is_raised_or_reported(base, monkeypatch):
    async def fail(*_):
        monkeypatch.undo()
        raise asr.ModelError("out of order")

    async def listen(session):
        return [event async for event in session.events_and_failures()]

    audio, settings = [join(speech("phrase"), silence(1.5))] * 2, LiveSettings(incremental=False)
    monkeypatch.setattr("asr.modes.live.decode_as_a_file", fail)
    with pytest.raises(asr.ModelError, match="out of order"):
        list(base.live(audio, language="en", settings=settings))
    monkeypatch.setattr("asr.modes.live.decode_as_a_file", fail)
    events = asyncio.run(listen(base.live(audio, language="en", settings=settings)))
    assert [event.type for event in of(events, "failed", "completed")] == ["failed", "completed"]


def test_an_error_of_the_source_comes_after_the_last_words(base):
    def unplugged():
        yield speech("phrase")
        raise OSError("unplugged")

    events = []
    with pytest.raises(OSError, match="unplugged"):
        events.extend(base.live(unplugged(), language="en"))
    assert_text(said(events), recordings.text("phrase"))


def test_leaving_the_loop_frees_the_work(base):
    for _ in base.live([speech("garden", "train")] * 50, language="en"):
        break
    wait_for(lambda: not (base.status().used_page_bytes or base.status().running_requests))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"audio": "talk.mp3"}, "iterable of chunks"),
        ({"audio": silence(1)}, "iterable of chunks"),
        ({"audio": [np.full(512, 900.0)]}, "from -1 to 1"),
        ({"audio": io.BytesIO(b"not audio" * 999)}, "give its rate"),
        ({"audio": io.StringIO("text")}, "binary"),
        ({"sample_rate": 16}, "sample_rate"),
        ({"split_channels": True}, "not for live audio"),
        ({"diarize": True}, "not for live audio"),
    ],
)
def test_bad_input_is_refused_with_its_cause(base, arguments, cause):
    with pytest.raises(asr.SaysoError, match=cause):
        list(base.live(**arguments))


def test_word_timestamps_are_given_when_asked_for_even_in_a_translation(base):
    def words(**options):
        events = list(base.live([speech("phrase")], language="en", task="translate", settings=MANUAL, **options))
        assert said(events)
        return [word.word for event in of(events, "final") for word in event.words]

    assert "".join(words(word_timestamps=True)).strip() == recordings.text("phrase")
    assert words() == []
