"""Overload, limits, and clients that leave."""

import socket

import pytest

from tests import recordings
from tests.servers import wait_for
from tests.serving.http.calls import TRANSCRIPTIONS, error_of, post, raw_post, says

SLOW = {"beam_size": "16", "language": "en"}  # with long_mp3, far more work than any test lets finish


@pytest.fixture(autouse=True)
def back_to_idle(small_server):
    yield
    wait_for(small_server.is_idle)
    assert "Traceback" not in small_server.log


def test_a_full_queue_gives_429_until_there_is_room(small_server, long_mp3):
    with raw_post(small_server, long_mp3, **SLOW), raw_post(small_server, long_mp3, **SLOW):
        wait_for(lambda: (metrics := small_server.metrics())["requests_active"] == metrics["requests_queued"] == 1)
        reply = post(small_server)
        assert error_of(reply, 429)["code"] == "server_busy" and 0 < int(reply.headers["retry-after"]) < 120
        assert len(small_server.temp_files) == 2 and small_server.http.get("/health").status_code == 200
    wait_for(small_server.is_idle)
    assert says(post(small_server).json()["text"], "phrase")


@pytest.mark.parametrize("stream", ["false", "true"])
def test_hanging_up_stops_the_work(small_server, long_mp3, stream):
    before = small_server.metrics()
    with raw_post(small_server, long_mp3, stream=stream, **SLOW):
        wait_for(lambda: small_server.metrics()["pages_used_bytes"])
    wait_for(small_server.is_idle)
    assert small_server.metrics().get("audio_seconds_total") == before.get("audio_seconds_total")  # it never finished
    assert wait_for(lambda: f" POST {TRANSCRIPTIONS} 499 " in small_server.log.splitlines()[-1])


def test_an_upload_goes_to_disk_and_is_dropped_when_it_stalls(small_server):
    with raw_post(small_server, bytes(2_000_000), withheld_bytes=1000) as connection:
        wait_for(lambda: [file for file in small_server.temp_files if file.stat().st_size > 900_000])
        assert connection.recv(1000).startswith(b"HTTP/1.1 408")


def test_a_stated_length_over_the_limit_is_refused_unread(small_server):
    with raw_post(small_server, bytes(4_000_000), withheld_bytes=4_000_000) as connection:
        assert connection.recv(1000).startswith(b"HTTP/1.1 413")


def test_an_unstated_length_is_counted(small_server):
    request = small_server.http.build_request("POST", TRANSCRIPTIONS, files={"file": bytes(4_000_000)})
    headers = {"Content-Type": request.headers["content-type"]}
    reply = small_server.http.post(TRANSCRIPTIONS, content=iter([request.read()]), headers=headers)
    assert "3,000,000 bytes" in error_of(reply, 413)["message"]


def test_fields_are_limited_too(small_server):
    assert "fields" in error_of(post(small_server, prompt="x" * 2_100_000), 413)["message"]
    assert "parts" in error_of(post(small_server, keywords=["x"] * 2001), 413)["message"]


@pytest.mark.parametrize(("suffix", "options"), [(".flac", None), (".mkv", {"live": "1"})])
def test_too_long_a_recording_is_refused_before_any_work(small_server, tmp_path, suffix, options):
    samples = recordings.join(recordings.speech("phrase"), recordings.silence(610))
    audio = recordings.write(tmp_path / f"long{suffix}", samples, codec="flac", options=options).read_bytes()
    error = error_of(post(small_server, audio, stream="true"), 413)  # a stream would begin with 200
    assert error["code"] == "audio_too_long" and "600 seconds" in error["message"]
    assert says(post(small_server, audio, end="10").json()["text"], "phrase")


def test_the_limit_holds_for_the_audio_and_not_for_its_header(small_server, tmp_path):
    def claiming(seconds, samples):
        data = bytearray(recordings.write(tmp_path / "x.flac", samples).read_bytes())
        data[22:26] = (seconds * recordings.RATE).to_bytes(4, "big")  # STREAMINFO's count of samples
        return bytes(data)

    assert says(post(small_server, claiming(9000, recordings.speech("phrase"))).json()["text"], "phrase")
    assert error_of(post(small_server, claiming(5, recordings.silence(610))), 413)["code"] == "audio_too_long"


def test_a_playlist_opens_no_file_and_no_url(small_server):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, file = f"http://127.0.0.1:{listener.getsockname()[1]}/a.flac", recordings.path("phrase")
        for target in (url, file):
            hls = f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{target}\n#EXT-X-ENDLIST\n"
            for name, text in (("a.m3u8", hls), ("a.ffconcat", f"ffconcat version 1.0\nfile '{target}'\n")):
                assert "not audio" in error_of(post(small_server, (name, text.encode())), 400)["message"]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_wav_that_outruns_its_header_is_refused_before_it_is_decoded(small_server, tmp_path):
    header = recordings.write(tmp_path / "x.wav", recordings.silence(1), codec="pcm_u8", rate=4000).read_bytes()
    before = small_server.metrics()["queue_seconds_count"]
    assert error_of(post(small_server, header + bytes(2_900_000)), 413)["code"] == "audio_too_long"
    assert small_server.metrics()["queue_seconds_count"] == before
