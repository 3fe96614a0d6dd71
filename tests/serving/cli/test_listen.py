"""`transcribe listen`: from pipes as a process of its own, and from a fake microphone."""

import array
import io
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from itertools import islice
from types import SimpleNamespace

import miniaudio
import pytest
from rich.console import Console
from rich.live import Live

import asr
from serving.cli import live_views, microphone
from tests import recordings
from tests.recordings import join, silence, speech
from tests.servers import ROOT, SERVE
from tests.serving.http.calls import says
from tests.systems import posix_only

TINY = ("listen", "--model", "tiny", "--language", "en")


def pcm(samples):
    return (samples * 2**15).astype("<i2").tobytes()


@posix_only
def test_a_pipe_gets_events_as_audio_arrives_and_ctrl_c_finishes_the_words(tmp_path):
    samples = join(speech("train"), silence(2))  # the pause makes its words final, but does not end the turn
    wav = recordings.write(tmp_path / "a.wav", samples, rate=22_050).read_bytes()
    command = [*SERVE[:-1], *TINY, "-", "-f", "jsonl,srt,json", "--silence-seconds", "30", "-o", tmp_path]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=ROOT, **pipes) as process:
        watchdog = threading.Timer(240, process.kill)
        watchdog.start()
        try:
            process.stdin.write(wav[: len(wav) // 2]), process.stdin.flush()
            events = [json.loads(process.stdout.readline())]
            process.stdin.write(wav[len(wav) // 2 :]), process.stdin.flush()  # and it stays open
            while not any(event["type"] == "final" and event["end"] > 6.5 for event in events):
                events.append(json.loads(process.stdout.readline()))
            process.send_signal(signal.SIGINT)
            events += map(json.loads, process.stdout)
            assert process.wait() == 0, process.stderr.read()
        finally:
            watchdog.cancel(), process.kill()
    assert {event["type"] for event in events} == {"tentative", "final"}
    text = "".join(event["text"] for event in events if event["type"] == "final").strip()
    assert says(text, "train") and asr.read_transcript(tmp_path / "stdin.json").text == text
    assert "-->" in (tmp_path / "stdin.srt").read_text()


def test_raw_pcm_gives_a_line_of_final_text_for_each_turn(command, tmp_path):
    (tmp_path / "raw").write_bytes(pcm(join(speech("phrase"), silence(1.5))) * 2)
    (tmp_path / "raw.txt").write_text("an earlier session")
    outcome = command(*TINY, tmp_path / "raw", "--rate", 16_000, "-o", tmp_path)
    assert (tmp_path / "raw.txt").read_text() == "an earlier session" and (tmp_path / "raw-2.txt").exists()
    assert outcome.status == 0 and [says(line, "phrase") for line in outcome.out.splitlines()] == [True, True]


@pytest.fixture
def fake_device(monkeypatch):
    """miniaudio's own null device, which records silence at the natural pace. Speech is put in its place."""
    speech_left = io.BytesIO(pcm(speech("phrase")))
    start = miniaudio.CaptureDevice.start

    def speaking(receiver):
        while data := speech_left.read(4 * len(bytes((yield)))):
            receiver.send(array.array("h", data))
        for _ in range(10):  # time for the last chunks to be read
            receiver.send((yield))

    def start_speaking(device, receiver):
        next(relay := speaking(receiver))
        start(device, relay)

    monkeypatch.setattr(microphone, "_backends", lambda: [miniaudio.Backend.NULL])
    monkeypatch.setattr(miniaudio.CaptureDevice, "start", start_speaking)


def test_the_microphone_until_it_is_unplugged(command, fake_device, monkeypatch, tmp_path):
    monkeypatch.setattr(microphone, "STALLED_SECONDS", 2)
    outcome = command(*TINY, "--input-device", "null", "-o", tmp_path, "-f", "txt")
    assert (outcome.status, outcome.errors) == (1, ["error: the microphone has stopped sending audio"])
    [file] = tmp_path.glob("microphone-*.txt")
    assert says(outcome.out, "phrase") and says(file.read_text(), "phrase")


def test_stopping_the_microphone_keeps_its_backlog_which_is_bounded(monkeypatch):
    def recorder():
        return microphone.Recorder(SimpleNamespace(start=lambda receiver: [receiver.send(b"ab") for _ in range(3)]))

    chunks = iter(stopped := recorder())
    assert next(chunks) and stopped.stop() is None and list(chunks) == [b"ab"] * 2
    monkeypatch.setattr(microphone, "MOST_WAITING_SECONDS", 0.07)

    def fill(receiver):
        with suppress(StopIteration):
            while True:
                receiver.send(b"ab")

    with pytest.raises(asr.InputError, match="cannot keep up"):
        list(microphone.Recorder(SimpleNamespace(start=fill)))


@pytest.mark.parametrize("error", [BrokenPipeError, KeyboardInterrupt])
def test_final_words_are_written_however_it_ends(command, monkeypatch, tmp_path, error):
    def fail(text):
        raise error

    monkeypatch.setattr(live_views, "print_text", fail)  # at the first final words, before their turn is completed
    (tmp_path / "raw").write_bytes(pcm(speech("phrase")))
    assert command(*TINY, tmp_path / "raw", "--rate", 16_000, "-o", tmp_path).status in (130, 141)
    assert (tmp_path / "raw.txt").read_text().startswith("Please")


def test_devices_are_listed_and_chosen(command, fake_device):
    assert command("listen", "--list-devices").out == "0  NULL Capture Device\n"
    assert "there are 0 (NULL Capture Device)" in command("listen", "--input-device", "headset").errors[0]


def test_a_device_that_cannot_be_queried_hides_no_microphone(command, fake_device, monkeypatch):
    library = SimpleNamespace(**vars(miniaudio.lib))
    library.ma_context_get_device_info = lambda *_: library.MA_BUSY
    monkeypatch.setattr(miniaudio, "lib", library)
    assert command("listen", "--list-devices").out == "0  NULL Capture Device\n"


def listen_on(system, wanted, chunks, monkeypatch):
    """Return as many chunks as the device has sent, each of a second."""
    monkeypatch.setattr(miniaudio.CaptureDevice, "start", lambda _, receiver: list(map(receiver.send, chunks)))
    monkeypatch.setattr(microphone, "sys", SimpleNamespace(platform=system), raising=False)
    with microphone.record(wanted) as recorder:
        return list(islice(recorder, len(chunks)))


def test_the_zeros_with_which_macos_denies_the_microphone_are_an_error(fake_device, monkeypatch):
    with pytest.raises(asr.InputError, match="privacy settings"):
        listen_on("darwin", None, [pcm(silence(1))] * 40, monkeypatch)


@pytest.mark.parametrize(
    ("system", "wanted", "zero_seconds", "warnings"),
    [("darwin", None, 10, 0), ("darwin", "null", 40, 1), ("linux", None, 40, 1)],
)
def test_other_zeros_do_not_end_the_recording(fake_device, monkeypatch, caplog, system, wanted, zero_seconds, warnings):
    chunks = [pcm(silence(1))] * zero_seconds + [pcm(speech("word"))] + [pcm(silence(1))] * 40
    assert listen_on(system, wanted, chunks, monkeypatch) == chunks
    assert caplog.text.count("no sound at all") == warnings


def test_a_missing_extra_is_named(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "miniaudio", None)
    assert "sayso[microphone]" in command("listen").errors[0]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--rate", 8000], "raw PCM"),
        (["-", "-f", "srt"], "--output-dir"),
        (["-", "--threshold", 2], "threshold"),
        ([os.devnull, "--input-device", 0], "no source"),
    ],
)
def test_wrong_usage(command, flags, cause):
    outcome = command("listen", *flags)
    assert outcome.status == 2 and cause in outcome.errors[0]


def test_a_terminal_shows_tentative_text_dimmed_and_in_place():
    console = Console(file=io.StringIO(), force_terminal=True, color_system="standard", width=20, _environ={})
    with Live(console=console, auto_refresh=False) as live:
        view = live_views.TerminalView(live)
        for kind, text in (("tentative", " The [b]lost"), ("final", " The last train left the"), ("tentative", " sta")):
            view.show(asr.LiveEvent(kind, 0, text))
    shown, dim, erase = console.file.getvalue(), "\x1b[2m", "\x1b[2K"
    assert f"{dim}The [b]lost" in shown and f"{erase}The last train left\n" in shown and f"the{dim} sta" in shown
