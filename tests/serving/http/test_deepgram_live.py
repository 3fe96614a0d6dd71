"""The WebSocket at /v1/listen, through Deepgram's own SDK, and as a browser calls it."""

import hashlib
import json
from contextlib import contextmanager

import pytest
from deepgram.listen.v1.types import ListenV1Configure
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

from asr import LiveEvent, Segment, Transcript, Word
from serving.http.deepgram.live_results import ChannelResults
from serving.http.deepgram.query import ListenQuery
from tests import recordings
from tests.recordings import channels, join, silence, speech
from tests.servers import wait_for
from tests.serving.http.calls import pcm_of, says
from tests.serving.http.deepgram_types import checked_error, checked_message

RAW = {"encoding": "linear16", "sample_rate": 16_000}


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def stream_to(server, **parameters):
    return server.deepgram().listen.v1.connect(model="nova-3", language="en-US", **parameters)


@contextmanager
def socket_to(server, query="", **settings):
    url = f"{server.url.replace('http', 'ws')}/v1/listen?{query}"
    with connect(url, proxy=None, **{"additional_headers": server.headers} | settings) as socket:
        yield socket


def send(stream, data, step=3201):
    for start in range(0, len(data), step):
        stream.send_media(data[start : start + step])


def until(stream, is_last):
    messages = [checked_message(stream.recv())]
    while not is_last(messages[-1]):
        messages.append(checked_message(stream.recv()))
    return messages


def the_rest(stream):
    stream.send_close_stream()
    return [checked_message(message) for message in stream]


def text_of(message):
    return message["channel"]["alternatives"][0]["transcript"]


def final_text(messages, channel=0):
    return " ".join(text_of(each) for each in messages if each.get("is_final") and each["channel_index"][0] == channel)


def test_a_stream_has_interim_results_endpoints_and_a_summary(server):
    audio = pcm_of(join(speech("phrase"), silence(2)))
    with stream_to(server, **RAW, interim_results=True, vad_events=True, utterance_end_ms=1000, tag="t") as stream:
        stream.send_keep_alive()
        send(stream, audio[:64_000])
        messages = until(stream, lambda message: message["type"] == "Results")
        assert messages[0]["type"] == "SpeechStarted" and messages[-1]["channel"]["alternatives"][0]["words"]
        assert not messages[-1]["is_final"]
        send(stream, audio[64_000:])
        *messages, last, utterance_end = until(stream, lambda message: message["type"] == "UtteranceEnd")
        [summary] = the_rest(stream)
    assert says(final_text([*messages, last]), "phrase") and text_of(last)
    assert last["speech_final"] and not last["from_finalize"]
    assert utterance_end["last_word_end"] == last["channel"]["alternatives"][0]["words"][-1]["end"]
    assert (summary["type"], summary["sha256"], summary["tags"]) == (
        "Metadata",
        hashlib.sha256(audio).hexdigest(),
        ["t"],
    )
    assert summary["duration"] == pytest.approx(len(audio) / 32_000, abs=0.001)
    wait_for(server.is_idle)


def test_every_finalize_is_answered(server):
    with stream_to(server, **RAW, endpointing=5000) as stream:
        send(stream, pcm_of(speech("phrase")))
        stream.send_finalize()
        messages = until(stream, lambda message: message["from_finalize"])
        assert says(final_text(messages), "phrase") and all(each["is_final"] for each in messages)
        stream.send_finalize()
        [again] = until(stream, lambda message: message["from_finalize"])
        assert text_of(again) == ""


def test_channels_are_transcribed_apart(server):
    with stream_to(server, **RAW, channels=2, multichannel=True) as stream:
        send(stream, pcm_of(channels(speech("phrase"), speech("train"))), 32_001)
        messages = the_rest(stream)
    assert says(final_text(messages, 0), "phrase") and says(final_text(messages, 1), "train")
    assert messages[0]["channel_index"][1] == messages[-1]["channels"] == 2


@pytest.mark.parametrize(
    ("encoding", "codec", "rate"), [("mulaw", "pcm_mulaw", 8000), ("linear32", "pcm_f32le", 48_000)]
)
def test_other_raw_encodings(server, tmp_path, encoding, codec, rate):
    wav = recordings.write(tmp_path / "a.wav", speech("phrase"), codec=codec, rate=rate).read_bytes()
    audio = wav.partition(b"data")[2][4:]
    with stream_to(server, encoding=encoding, sample_rate=rate) as stream:
        send(stream, audio, 50_001)
        assert says(final_text(the_rest(stream)), "phrase")
    reply = server.http.post("/v1/listen", params={"encoding": encoding, "sample_rate": rate}, content=audio)
    assert says(reply.json()["results"]["channels"][0]["alternatives"][0]["transcript"], "phrase")


def test_a_browser_sends_webm_and_its_key_as_a_protocol(server, tmp_path):
    webm = recordings.write(tmp_path / "a.webm", speech("phrase"), codec="libopus", rate=48_000).read_bytes()
    with socket_to(server, additional_headers={}, subprotocols=["token", server.api_key]) as socket:
        assert socket.subprotocol == "token"
        for start in range(0, len(webm), 1000):
            socket.send(webm[start : start + 1000])
        socket.send('{"type": "CloseStream"}')
        assert says(final_text([checked_message(json.loads(each)) for each in socket]), "phrase")


def test_warnings_configure_and_bad_messages_leave_the_stream_open(server):
    with stream_to(server, **RAW, diarize=True, endpointing=10, dictation=True) as stream:
        stream.send_configure(ListenV1Configure(keyterms=["Lovelace"]))
        stream.send_configure(ListenV1Configure(features={"numerals": False}))
        for wrong in (
            "{",
            '{"type": "Hello"}',
            '{"type": "Finalize", "channel": 1}',
            '{"type": "Configure", "keyterms": 1}',
            r'{"type": "Configure", "keyterms": ["\ud800"]}',
        ):
            stream.send_media(wrong)
        *messages, summary = the_rest(stream)
    assert [each["type"] for each in messages] == ["ConfigureSuccess", "ConfigureFailure", *["Error"] * 5]
    assert {each["parameter"] for each in summary["warnings"]} == {"diarize", "endpointing", "dictation"}


@pytest.mark.parametrize("query", ["redact=pii", "encoding=linear16", "callback=http://127.0.0.1:9/", "channels=0"])
def test_what_cannot_be_served_is_refused_at_the_handshake(server, query):
    with pytest.raises(InvalidStatus) as refusal, socket_to(server, query):
        pass
    response = refusal.value.response
    assert (response.status_code, checked_error(json.loads(response.body))) == (400, "INVALID_QUERY_PARAMETER")
    assert query.partition("=")[0] in response.headers["dg-error"]


def test_noise_idleness_and_too_many_channels_end_a_socket(small_server):
    with pytest.raises(ConnectionClosedError, match=r"1008.*DATA-0000"), socket_to(small_server) as socket:
        socket.send(b"no audio " * 1000)
        socket.send('{"type": "CloseStream"}')
        socket.recv(60)
    with pytest.raises(ConnectionClosedError, match=r"1011.*NET-0001"), socket_to(small_server) as socket:
        socket.send(b"OggS")
        list(socket)
    three = "encoding=alaw&sample_rate=8000&channels=3&multichannel=true"
    with pytest.raises(InvalidStatus, match="429"), socket_to(small_server, three):
        pass
    wait_for(small_server.is_idle)


def test_final_words_leave_a_sentence_at_a_time_and_a_gap_within_a_turn_ends_an_utterance():
    def final(text, start):
        word = Word(word=text, start=start, end=start + 0.5, probability=1)
        return LiveEvent("final", 0, segment=Segment(start=start, end=word.end, text=text, words=(word,)))

    results = ChannelResults(ListenQuery(utterance_end_ms=1000, endpointing="false"), 0, {}, [])
    events = [final(" Hi.", 0), final(" Ask", 0.5), final(" Dr.", 1), final(" Who", 1.5), final(" now.", 4)]
    events += [LiveEvent("completed", 0, end=5.0, transcript=Transcript(segments=(), language="en", duration=5))]
    messages = [message for event in events for message in results.translate(event)]
    assert [each.get("last_word_end") or text_of(each) for each in messages] == ["Hi.", "Ask Dr. Who", 2, "now."]
    assert not any(each.get("speech_final") for each in messages)
