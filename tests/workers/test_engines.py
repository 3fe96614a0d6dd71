"""Real worker processes, beside a transcriber in this one."""

import os
import subprocess
import sys

import psutil
import pytest

from asr import EngineCrashError, Engines, InputError, MemoryBudgetError, OptionError, Transcriber
from tests import recordings
from tests.recordings import join, silence, speech
from tests.servers import wait_for
from tests.workers.crashes import Poison


@pytest.fixture(scope="module")
def engines():
    with Engines("tiny", engines=2, threads=2) as engines:
        yield engines


@pytest.fixture(scope="module")
def alone():
    with Transcriber("tiny", threads=1) as transcriber:
        yield transcriber


@pytest.fixture(scope="module")
def long_file(tmp_path_factory):
    parts = [join(speech(name), silence(13)) for name in ("phrase", "numbers", "word", "hello")]
    return recordings.write(tmp_path_factory.mktemp("long") / "long.flac", join(*parts))


def wait_for_both(engines):
    wait_for(lambda: engines.status().engines == 2)


@pytest.mark.parametrize("options", [{"word_timestamps": True, "hotwords": ["Window"], "language": "en"}, {}])
def test_a_long_recording_spreads_over_the_engines_and_keeps_its_transcript(engines, alone, long_file, options):
    wait_for_both(engines)
    before = {link: status.encoder_runs for link, status in engines._statuses.items()}
    assert engines.transcribe(long_file, **options) == alone.transcribe(long_file, **options)
    wait_for(lambda: engines.status().used_page_bytes == 0)
    assert [status.encoder_runs > before.get(link, 0) for link, status in engines._statuses.items()] == [True, True]


def test_errors_and_warnings_come_when_they_would_in_one_process(engines, tmp_path):
    with pytest.raises(OptionError, match="does not know") as refusal:
        engines.stream(recordings.path("word"), language="yue")
    assert refusal.value.option == "language"
    transcription = engines.stream(tmp_path / "gone.flac", prompt="word " * 500)
    assert [notice.code for notice in transcription.warnings] == ["hint_trimmed"]
    with pytest.raises(InputError, match=r"gone\.flac"):
        transcription.result()


def test_a_stream_goes_on_after_a_crash_and_repeats_nothing(engines, alone, long_file):
    wait_for_both(engines)
    first_worker, restarts = engines.run_beside_engine(os.getpid), engines.status().restarts
    segments = iter(engines.stream(long_file, language="en"))
    heard = [next(segments)]
    psutil.Process(first_worker).kill()
    assert [*heard, *segments] == list(alone.stream(long_file, language="en"))
    assert engines.status().restarts == restarts + 1


def test_a_live_session_gives_its_words_and_ends_with_its_worker(engines):
    wait_for_both(engines)
    first_worker = engines.run_beside_engine(os.getpid)
    session = engines.live(language="en")
    session.feed(speech("phrase"))
    assert session.is_in_a_turn and session.commit()
    with pytest.raises(EngineCrashError):
        for event in session:
            if event.type == "completed":
                assert event.text.strip() == recordings.text("phrase")
                psutil.Process(first_worker).kill()


def test_a_poisonous_file_is_tried_twice_and_spares_the_other_engine(engines):
    wait_for_both(engines)
    other, before = engines._pool.workers[1].link, engines.status()
    with pytest.raises(EngineCrashError, match=r"ended \(status 9\)"):
        engines.transcribe(recordings.path("word"), name=Poison("bad.flac"))
    assert other.is_open and engines.transcribe(recordings.path("word")).text
    wait_for(lambda: engines.status().restarts == before.restarts + 2)
    assert engines.status().encoder_runs > before.encoder_runs, "the counts of dead workers stay"


def test_the_budget_covers_all_the_engines():
    with pytest.raises(MemoryBudgetError, match="budget of 600 MB is too small for 2 engines"):
        Engines("tiny", engines=2, threads=2, memory_budget="600MB")


def test_the_process_in_front_of_the_workers_needs_no_torch():
    modules = "serving.http.server, serving.http.wyoming, serving.jobs.batch.output, asr.workers.engines"
    script = f"import sys, {modules}; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
