"""The Python API."""

import asyncio
import io
import json
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import soundfile
import torch

import asr
from tests.pipeline.expectations import assert_text, codes
from tests.recordings import channels, join, path, silence, speech, text, write
from tests.servers import wait_for
from tests.systems import posix_only


def windows(count):
    """A recording of this many windows, none like another or like those of another count."""
    return join(*(part for index in range(count) for part in (speech("phrase")[count + index :], silence(3))))


def is_idle(transcriber):
    status = transcriber.status()
    return not (status.waiting_requests or status.running_requests or status.used_page_bytes)


def test_every_kind_of_source_gives_the_same_text(base):
    file = path("phrase")
    sources = [file, str(file), file.read_bytes(), io.BytesIO(file.read_bytes()), speech("phrase")]
    with ThreadPoolExecutor(len(sources)) as pool:
        [said] = {transcript.text for transcript in pool.map(base.transcribe, sources)}
    assert_text(said, text("phrase"))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda array: array,
        torch.from_numpy,
        lambda array: (16_000, array[:, None]),
        lambda array: {"array": array, "sampling_rate": 16_000},
    ],
    ids=["array", "tensor", "pair", "dict"],
)
@pytest.mark.parametrize("script", [None, text("phrase")], ids=["transcribed", "aligned"])
def test_samples_may_be_refilled_once_the_call_returns(base, wrap, script):
    buffer = speech("phrase").copy()
    transcription = base.stream(wrap(buffer), language="en", text=script)
    buffer[:] = 0
    assert_text(transcription.result().text, text("phrase"))


def test_a_bytearray_is_a_file_and_may_be_refilled(base):
    buffer = bytearray(path("phrase").read_bytes())
    transcription = base.stream(buffer, language="en")
    buffer.clear()
    assert_text(transcription.result().text, text("phrase"))


def test_an_array_at_another_rate(base, tmp_path):
    array, rate = soundfile.read(write(tmp_path / "x.wav", speech("phrase"), rate=48_000))
    assert_text(base.transcribe(array, sample_rate=rate).text, text("phrase"))
    assert "assumed_sample_rate" in codes(base.transcribe(array, language="en"))
    with pytest.raises(asr.OptionError, match="came with the rate 48000"):
        base.transcribe((array, rate), sample_rate=8000)


@posix_only
def test_a_pipe_may_hold_two_channels_with_the_index_at_the_end(base, tmp_path):
    data = write(tmp_path / "x.m4a", channels(speech("phrase"), speech("train"))).read_bytes()
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[data], daemon=True).start()
    segments = base.transcribe(pipe, split_channels=True).segments
    for speaker, name in {"A": "phrase", "B": "train"}.items():
        assert_text("".join(segment.text for segment in segments if segment.speaker == speaker), text(name))


def test_a_script_that_abandons_a_stream_still_ends():
    script = "import asr; segments = iter(asr.Transcriber('tiny').stream('samples/garden.flac')); print(next(segments))"
    assert "morning" in subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120)


def test_closing_fails_the_work_in_flight_by_name():
    async def wait(transcription):
        return await transcription

    with ThreadPoolExecutor(2) as pool, asr.Transcriber("tiny", memory_budget="9TB") as transcriber:
        assert transcriber.memory.budget_bytes < 9 * 10**12
        streams = [transcriber.stream(windows(count), language="en") for count in (200, 201)]
        futures = [pool.submit(streams[0].result), pool.submit(asyncio.run, wait(streams[1]))]
        wait_for(lambda: all(stream.expected_seconds for stream in streams))
    assert [type(future.exception()) for future in futures] == [asr.SaysoError] * 2


def test_streams_add_up_to_the_transcript(base):
    async def asynchronously():
        return [segment async for segment in base.stream(windows(3))], await base.stream(windows(3))

    segments, transcript = asyncio.run(asynchronously())
    assert len(segments) == 3 and segments == list(base.stream(windows(3))) == list(transcript.segments)


def test_a_repeated_clip_runs_the_encoder_once(base):
    clip, before = speech("kitchen")[7:], base.status().encoder_runs
    for options in ({}, {"word_timestamps": True}, {"beam_size": 3, "language": "en"}):
        assert_text(base.transcribe(clip, **options).text, text("kitchen"))
    assert base.status().encoder_runs == before + 1


def test_a_slow_reader_pauses_decoding_and_leaving_frees_everything(base):
    before, lookahead = base.status().encoder_runs, base._admission.lookahead_windows
    with base.stream(windows(3 * lookahead), language="en") as transcription:
        next(segments := iter(transcription))
        wait_for(lambda: base.status().encoder_runs >= before + lookahead and is_idle(base))
        segments.close()
    wait_for(lambda: is_idle(base))
    assert base.status().encoder_runs <= before + lookahead + 3


def test_cancelling_a_task_frees_its_work(base):
    async def cancel():
        task = asyncio.ensure_future(base.stream(windows(100), language="en"))
        await asyncio.to_thread(wait_for, lambda: base.status().running_requests)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

    before = base.status().encoder_runs
    asyncio.run(cancel())
    wait_for(lambda: is_idle(base))
    assert base.status().encoder_runs <= before + base._admission.lookahead_windows


def test_mistakes_are_named(base):
    with pytest.raises(asr.OptionError, match="'beams' is not one of the Options"):
        base.stream(path("phrase"), beams=5)
    with pytest.raises(asr.OptionError, match="'turbo' is not loaded, only base"):
        base.stream(path("phrase"), model="turbo")
    with pytest.raises(asr.OptionError, match="the model base does not know Zulu"):
        base.stream(path("phrase"), language="zul")
    with pytest.raises(asr.InputError, match="not list"):
        base.stream([0.0, 0.1])
    with asr.Transcriber("tiny") as closed:
        pass
    with pytest.raises(asr.SaysoError, match="closed"):
        closed.transcribe(path("phrase"))


@pytest.mark.system
def test_the_budget_that_a_refusal_names_holds_under_load(tmp_path):
    long = speech("garden", "train", "kitchen")
    files = [write(tmp_path / f"{index}.wav", long[index:]) for index in range(6)]
    (tmp_path / "set.csv").write_text("audio\n" + "".join(f"{file}\n" for file in files))

    def run(budget):
        command = [sys.executable, "-m", "benchmarks.budget", tmp_path / "set.csv", "--model", "tiny"]
        return subprocess.run([*command, "--beam-size", "8", "--memory-budget", budget], capture_output=True, text=True)

    asr.Transcriber("tiny").close()  # so that both runs start from the disk cache
    needed_megabytes = int(re.search(r"at least (\d+) MB is needed", run("100MB").stderr)[1])
    figures = json.loads(run(f"{needed_megabytes}MB").stdout)
    assert figures["preemptions"] > 0 and figures["peak_bytes"] <= needed_megabytes * 10**6
