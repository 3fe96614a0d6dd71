"""The realtime socket, with the official SDK's client and the events that LiveKit and Pipecat send."""

import json
from base64 import b64encode
from contextlib import contextmanager

import pytest
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter
from websockets.exceptions import ConnectionClosedOK, InvalidStatus
from websockets.sync.client import connect

from tests import recordings
from tests.recordings import join, silence, speech
from tests.servers import wait_for
from tests.serving.http.calls import post, says

SERVER_EVENT = TypeAdapter(RealtimeServerEvent)
PCM = {"type": "audio/pcm", "rate": 24_000}


@pytest.fixture
def wav(tmp_path):
    return lambda samples: recordings.write(tmp_path / "a.wav", samples, rate=24_000).read_bytes()


@pytest.fixture
def pcm(wav):
    return lambda samples: wav(samples).partition(b"data")[2][4:]


class Client:
    """Checks each event against the SDK's types, and keeps it under the last word of its type."""

    def __init__(self, socket):
        self.socket, self.events = socket, []

    def send(self, kind, **fields):
        self.socket.send(json.dumps({"type": kind, **fields}))

    def configure(self, **settings):
        self.send("session.update", session={"type": "transcription", "audio": {"input": settings}})

    def append(self, data, step=2400):
        for start in range(0, len(data), step):
            self.send("input_audio_buffer.append", audio=b64encode(data[start : start + step]).decode())

    def turn(self, data):
        self.append(data)
        self.send("input_audio_buffer.commit")
        return self.until("completed")

    def until(self, kind):
        while True:
            event = json.loads(self.socket.recv(60))
            SERVER_EVENT.validate_python(event, strict=True)
            self.events.append(event | {"kind": event["type"].rpartition(".")[2]})
            assert kind == "error" or event["type"] != "error", event
            if self.events[-1]["kind"] == kind:
                return event

    def seen(self, *kinds):
        return [event for event in self.events if event["kind"] in kinds]


@contextmanager
def client_of(server, query="intent=transcription", **settings):
    url = f"{server.url.replace('http', 'ws')}/v1/realtime?{query}"
    with connect(url, proxy=None, **{"additional_headers": server.headers} | settings) as socket:
        yield Client(socket)


def test_the_sdk_with_server_vad(server, pcm):
    audio = pcm(join(silence(2), speech("phrase"), silence(1)))
    with server.openai().realtime.connect(model="gpt-4o-transcribe") as connection:
        assert connection.recv().session.audio.input.turn_detection.type == "server_vad"
        connection.session.update(
            session={"type": "transcription", "include": ["item.input_audio_transcription.logprobs"]}
        )
        connection.input_audio_buffer.append(audio=b64encode(audio).decode())
        events = [connection.recv()]
        while not events[-1].type.endswith(("completed", "error", "failed")):
            events.append(connection.recv())
    deltas = [event for event in events if event.type.endswith("delta")]
    events = [event for event in events if event not in deltas]
    kinds = ["updated", "speech_started", "speech_stopped", "committed", "added", "done", "completed"]
    assert [event.type.rpartition(".")[2] for event in events] == kinds
    _, started, stopped, committed, _, _, completed = events
    assert started.item_id == stopped.item_id == committed.item_id == deltas[0].item_id == completed.item_id
    assert 1600 <= started.audio_start_ms <= 2000 and 4700 <= stopped.audio_end_ms <= 5400
    assert says(completed.transcript, "phrase") and completed.usage.seconds == 4
    assert "".join(token.token for token in completed.logprobs).strip() == completed.transcript
    assert "".join(event.delta for event in deltas) == completed.transcript


def test_livekit_with_server_vad_and_a_commit_of_its_own(server, pcm):
    vad = {"type": "server_vad", "threshold": 0.5, "prefix_padding_ms": 600, "silence_duration_ms": 350}
    with client_of(server, "intent=transcription&model=gpt-4o-mini-transcribe") as client:
        transcription = {"model": "gpt-4o-mini-transcribe", "language": "en"}
        client.configure(
            format=PCM, transcription=transcription, turn_detection=vad, noise_reduction={"type": "far_field"}
        )
        for _ in range(2):
            client.append(pcm(join(speech("phrase"), silence(1))))
            client.send("input_audio_buffer.commit")
        client.until("completed"), client.until("completed")
        client.send("input_audio_buffer.clear")
        client.until("cleared")
    [updated], (first, second) = client.seen("updated"), client.seen("committed")
    in_force = updated["session"]["audio"]["input"]
    assert (in_force["turn_detection"], in_force["noise_reduction"]) == (vad, None)
    assert in_force["transcription"]["model"] == "tiny" and "noise_reduction" in updated["warnings"][0]["message"]
    assert (first["previous_item_id"], second["previous_item_id"]) == (None, first["item_id"])
    order = [event["item_id"] for event in client.seen("delta", "completed")]
    assert order == sorted(order, key=second["item_id"].__eq__)  # LiveKit has one buffer for all deltas
    assert all(says(event["transcript"], "phrase") for event in client.seen("completed"))


def test_livekit_with_a_model_that_has_no_vad(server, pcm):
    with client_of(server, "intent=transcription&model=gpt-live-transcribe") as client:
        client.configure(
            format=PCM, transcription={"model": "gpt-live-transcribe", "keywords": [], "languages": ["en"]}
        )
        client.append(pcm(join(speech("phrase"), silence(2))))
        for _ in range(2):  # after a burst of audio, its own detector lags and ends two turns at once
            client.send("input_audio_buffer.commit")
        assert says(client.until("completed")["transcript"], "phrase")
    assert not client.seen("speech_started") and len(client.seen("committed")) == 1


def test_a_turn_that_is_committed_by_hand_gets_the_file_routes_text(server, pcm, wav):
    with client_of(server) as client:
        client.until("created")
        transcription = {"model": "gpt-transcribe", "language": "en", "delay": "low"}
        client.configure(format=PCM, transcription=transcription, turn_detection=None)
        for samples in (speech("science"), speech("train", "word")):
            client.append(pcm(samples), step=961)  # so that samples are split between messages
            client.send("input_audio_buffer.commit")
            assert client.until("completed")["transcript"] == post(server, wav(samples), language="en").json()["text"]


@pytest.mark.parametrize(("kind", "suffix"), [("audio/pcmu", ".ul"), ("audio/pcma", ".al")])
def test_g711_with_semantic_vad(server, tmp_path, kind, suffix):
    with client_of(server) as client:
        client.configure(format={"type": kind}, turn_detection={"type": "semantic_vad", "eagerness": "high"})
        client.append(recordings.write(tmp_path / f"a{suffix}", join(speech("phrase"), silence(1))).read_bytes(), 160)
        assert client.until("updated")["session"]["audio"]["input"]["turn_detection"]["type"] == "server_vad"
        assert says(client.until("completed")["transcript"], "phrase")


@pytest.mark.parametrize("model", ["gpt-4o-transcribe", "gpt-live-transcribe"])
def test_the_sdk_gets_deltas_while_the_speaker_talks(server, pcm, model):
    names = ("garden", "train", "kitchen", "science")
    with server.openai().realtime.connect(model=model) as connection:
        connection.input_audio_buffer.append(audio=b64encode(pcm(recordings.without_pauses(speech(*names)))).decode())
        events = [next(event for event in connection if event.type.endswith(("delta", "error", "committed")))]
        assert events[0].type.endswith("delta")
        connection.input_audio_buffer.commit()
        while not events[-1].type.endswith(("completed", "error", "failed")):
            events.append(connection.recv())
    assert "".join(event.delta for event in events if event.type.endswith("delta")) == events[-1].transcript
    assert says(events[-1].transcript, *names)


def test_tentative_text_is_sent_to_a_client_that_asks(server, pcm):
    with client_of(server, "tentative=true") as client:
        client.append(pcm(speech("phrase")), step=10**7)
        item_id = client.until("speech_started")["item_id"]
        while not (event := json.loads(client.socket.recv(60)))["type"].endswith("tentative"):
            assert event["type"].endswith("delta")
    assert event.keys() == {"type", "event_id", "item_id", "text"} and event["type"] == "sayso.transcription.tentative"
    assert event["item_id"] == item_id and event["text"]


def test_a_talker_far_below_the_caller_starts_a_turn_only_at_a_low_threshold(server, pcm):
    phrase = join(speech("phrase"), silence(1))
    for threshold, turns in ((0.5, 1), (0.2, 2)):
        with client_of(server) as client:
            client.configure(turn_detection={"threshold": threshold})
            client.append(pcm(join(phrase, recordings.gain(phrase, -30))), step=10**7)
            client.send("input_audio_buffer.clear")
            client.until("cleared")
        assert len(client.seen("speech_started")) == turns


def test_one_append_may_carry_15_mib(server):
    with client_of(server) as client:
        client.append(bytes(15 * 2**20), step=10**8)
        client.send("input_audio_buffer.clear")
        assert client.until("cleared")


def test_the_language_carries_over_but_not_from_one_word(server, pcm):
    with client_of(server, "model=gpt-realtime-whisper") as client:
        heard = [client.turn(pcm(speech(name)))["languages"] for name in ("word", "spanish-school", "word")]
        client.configure(transcription={"language": "en"})
        heard.append(client.turn(pcm(speech("word")))["languages"])
    assert [language["code"] for [language] in heard] == ["en", "es", "es", "en"]


def test_clear_discards_the_buffer(server, pcm):
    with client_of(server, "model=gpt-realtime-whisper") as client:
        client.append(pcm(speech("train")))
        client.send("input_audio_buffer.clear")
        assert says(client.turn(pcm(speech("phrase")))["transcript"], "phrase") and client.seen("cleared")


def test_a_wrong_event_changes_nothing_and_leaves_the_socket_open(server, pcm):
    with client_of(server, "model=gpt-realtime-whisper") as client:
        for act, reason in (
            (lambda: client.socket.send("[1"), "JSON object"),
            (lambda: client.socket.send(b"\xff\x00"), "JSON object"),
            (lambda: client.send("input_audio_buffer.append", audio="¿"), "base64"),
            (lambda: client.send("input_audio_buffer.commit"), "no audio to commit"),
            (lambda: client.send("session.update", session={"type": "realtime"}), "'transcription'"),
            (lambda: client.configure(format={"type": "audio/pcmu"}, transcription={"language": "xx"}), "language"),
            (lambda: client.configure(transcription={"model": "huge"}), "not loaded"),
            (lambda: client.configure(turn_detection={"threshold": 7}), "threshold"),
            (lambda: client.send("response.create", event_id="mine"), "not 'response.create'"),
        ):
            act()
            assert reason in client.until("error")["error"]["message"]
        assert client.events[-1]["error"]["event_id"] == "mine"
        assert says(client.turn(pcm(speech("phrase")))["transcript"], "phrase")


def refusal(server, *arguments, **settings) -> int:
    with pytest.raises(InvalidStatus) as refused, client_of(server, *arguments, **settings):
        pass
    assert json.loads(refused.value.response.body)["error"]["message"]
    return refused.value.response.status_code


def test_the_key_comes_in_a_header_or_from_a_browser_as_a_protocol(server):
    assert refusal(server, additional_headers={}) == 401
    assert refusal(server, additional_headers={}, subprotocols=["realtime", "openai-insecure-api-key.x"]) == 401
    assert refusal(server, "model=huge") == 404
    protocols = ["realtime", f"openai-insecure-api-key.{server.api_key}"]
    with client_of(server, additional_headers={}, subprotocols=protocols) as client:
        assert client.until("created") and client.socket.subprotocol == "realtime"


def test_connections_are_limited_and_idle_ones_closed(small_server):
    with client_of(small_server) as client, client_of(small_server):
        assert refusal(small_server) == 429
        with pytest.raises(ConnectionClosedOK, match="idle for 2 s"):
            client.until("nothing")
    wait_for(small_server.is_idle)
    assert wait_for(lambda: all(f"GET /v1/realtime {status} " in small_server.log for status in (101, 429)))


def test_more_than_the_buffer_holds_is_slowed_and_not_lost(small_server, pcm):
    with client_of(small_server) as client:
        client.append(pcm(join(*[speech("phrase"), silence(1)] * 6)), step=10**7)
        assert all(says(client.until("completed")["transcript"], "phrase") for _ in range(6))
    kinds = [event["kind"] for event in client.seen("committed", "completed")]
    assert max(kinds[:n].count("committed") - kinds[:n].count("completed") for n in range(len(kinds))) <= 2


def test_a_dropped_socket_frees_its_work(server, pcm):
    before = server.metrics()["realtime_turn_seconds_count"]
    with client_of(server, "model=gpt-realtime-whisper") as client:
        for _ in range(15):
            client.append(pcm(speech("phrase")), step=10**7)
            client.send("input_audio_buffer.commit")
        client.until("committed")
        client.socket.close_socket()
    wait_for(server.is_idle)
    assert server.metrics()["realtime_turn_seconds_count"] - before < 15 and "Traceback" not in server.log


def test_a_turn_tells_of_a_prompt_that_did_not_fit(server, pcm):
    with client_of(server) as client:
        client.configure(transcription={"prompt": "Close the door. " * 90}, turn_detection=None)
        assert "hint_trimmed" in [each["code"] for each in client.turn(pcm(speech("phrase")))["warnings"]]
