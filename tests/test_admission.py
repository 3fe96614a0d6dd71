"""Which recordings run at once, and `transcribe_many`."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import ExitStack

import numpy as np
import pytest

import asr
from asr.audio import Recording
from asr.engine.engine import EngineThread
from asr.engine.requests import Priority
from asr.pipeline import admission
from asr.utils import PriorityThreadPools, use_threads_of
from tests.recordings import RATE, join, path, silence, speech, text
from tests.servers import wait_for

SHORT, LONG = speech("word"), join(speech("word"), silence(61))


@pytest.fixture(scope="module")
def four():
    with asr.Transcriber("tiny", max_active=4) as transcriber:
        yield transcriber


@pytest.fixture
def stalled(monkeypatch):
    """The engine answers nothing. Returns the requests that it has been given."""
    requests = []
    monkeypatch.setattr(EngineThread, "submit", lambda _, request: requests.append(request) or Future())
    return requests


def test_long_recordings_and_jobs_leave_room_for_short_ones(four, stalled):
    def start(audio, count, admitted, **keywords):
        before = len(stalled)
        streams = [four.stream(audio, language="en", **keywords).start() for _ in range(count)]
        wait_for(lambda: len(stalled) >= before + admitted and all(each.expected_seconds for each in streams))
        return streams

    groups = [start(SHORT, 6, 4, priority="job"), start(LONG, 4, 1), start(SHORT, 4, 3)]
    groups.append(start(SHORT, 5, 5, priority="live"))
    assert [sum(each.queued_seconds is not None for each in group) for group in groups] == [4, 1, 3, 5]
    for transcription in (each for group in groups for each in group):
        transcription.close()


@pytest.mark.parametrize(("end", "priority"), [(None, Priority.LONG), (10, Priority.SHORT)])
def test_priority_goes_by_the_part_that_is_wanted(four, stalled, end, priority):
    with four.stream(LONG, language="en", end=end).start():
        assert wait_for(lambda: stalled)[0].priority is priority


def test_one_thread_may_read_more_recordings_in_turn_than_are_active(four, monkeypatch):
    monkeypatch.setattr(admission, "PAUSED_READER_SECONDS", 0.01)
    words = np.tile(join(speech("phrase"), silence(15)), 4)
    streams = [four.stream(words, language="en") for _ in range(3)]
    assert len(list(zip(*streams, strict=True))) == 4


def test_many_come_in_order_and_each_has_its_own_error(four):
    audios = [path("garden"), "gone.wav", np.zeros((3, 3, 3)), path("word"), path("word"), (speech("phrase"), RATE)]
    options = [asr.Options(language="tlh" if index == 3 else "en") for index in range(len(audios))]
    outcomes = []
    for transcription in four.transcribe_many(audios, options):
        try:
            outcomes.append(transcription.result().text[:12])
        except asr.SaysoError as error:
            outcomes.append(type(error))
    errors = [asr.InputError, asr.InputError, asr.OptionError]
    assert outcomes == [text("garden")[:12], *errors, text("word"), text("phrase")[:12]]


def test_many_read_no_further_ahead_than_is_active_and_stop_when_left(four, stalled):
    taken = []
    transcriptions = four.transcribe_many((taken.append(index) or SHORT for index in range(99)), language="en")
    with next(transcriptions):
        wait_for(lambda: len(stalled) == 4)
        transcriptions.close()
    assert len(taken) == 4 and four.transcribe(silence(1)).text == ""
    with pytest.raises(asr.OptionError, match="list of recordings"):
        next(four.transcribe_many("talk.mp3"))


def test_live_work_gets_a_thread_while_jobs_hold_all_of_theirs():
    released = threading.Event()

    async def in_thread(priority, function):
        use_threads_of(priority)
        return await asyncio.to_thread(function)

    async def main():
        asyncio.get_running_loop().set_default_executor(PriorityThreadPools(1, "test"))
        return await asyncio.gather(in_thread("job", lambda: released.wait(20)), in_thread("live", released.set))

    assert asyncio.run(main()) == [True, None]


def test_many_may_come_in_one_buffer_and_a_bad_stream_fails_alone(four):
    def audios():
        buffer = silence(3)
        for name in ("phrase", "word"):
            buffer[:] = np.pad(speech(name), (0, len(buffer)))[: len(buffer)]
            yield buffer, RATE
        with path("word").open() as text_file:
            yield text_file

    *good, bad = four.transcribe_many(audios(), language="en")
    assert [each.result().text for each in good] == [text("phrase"), text("word")]
    with pytest.raises(asr.InputError, match="binary mode"):
        bad.result()
    with pytest.raises(asr.OptionError, match="'langauge' is not one"):
        next(four.transcribe_many([], langauge="en"))


@pytest.mark.system
def test_a_script_that_abandons_many_still_ends_quietly():
    files = [str(path(name)) for name in ("word", *["garden"] * 6)]
    script = f"import asr; many = asr.Transcriber('tiny').transcribe_many({files}); next(many).result()"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert ended.returncode == 0 and "Traceback" not in ended.stderr, ended.stderr


def test_a_file_that_need_not_wait_is_opened_once_and_one_that_waits_is_closed(four, stalled, monkeypatch):
    opened, open_recording = [], Recording.__init__

    def spy(recording, *arguments, **keywords):
        open_recording(recording, *arguments, **keywords)
        opened.append(recording)

    monkeypatch.setattr(Recording, "__init__", spy)
    with ExitStack() as streams:
        for _ in range(4):
            streams.enter_context(four.stream(path("word"), language="en").start())
        wait_for(lambda: len(stalled) == 4)
        assert len(opened) == 4
        waiting = streams.enter_context(four.stream(path("word"), language="en").start())
        wait_for(lambda: len(opened) == 5 and opened[-1].is_closed)
        assert waiting.queued_seconds is None
