"""The official SDK against a real server. It validates every reply strictly against its own types."""

import json
import math
import re

import openai
import pytest
from openai.types.audio import TranscriptionStreamEvent
from pydantic import TypeAdapter

from tests import recordings
from tests.serving.http.calls import error_of, events_of, post, says

STREAM_EVENT = TypeAdapter(TranscriptionStreamEvent)


@pytest.fixture(scope="module")
def transcribe(server):
    create = server.openai().audio.transcriptions.create

    def transcribe(file=None, model="whisper-1", **fields):
        return create(file=file or recordings.path("hello"), model=model, **fields)

    return transcribe


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    """The first speaker, then the second, then the first again."""
    first = recordings.join(recordings.speech("phrase"), recordings.silence(10), recordings.speech("phrase"))
    second = recordings.join(recordings.silence(4), recordings.speech("train"))
    return recordings.write(tmp_path_factory.mktemp("call") / "call.wav", recordings.channels(first, second))


def test_json(transcribe):
    reply = transcribe()
    assert says(reply.text, "hello")
    assert (reply.usage.type, reply.usage.seconds) == ("duration", 8)
    assert [language.code for language in reply.languages] == ["en"]
    assert reply.warnings == [] and reply._request_id.startswith("req_")


def test_every_format_has_the_same_words(transcribe):
    text = transcribe().text
    srt, vtt = transcribe(response_format="srt"), transcribe(response_format="vtt")
    assert transcribe(response_format="text") == f"{text}\n"
    assert srt.startswith("1\n00:00:00,") and vtt.startswith("WEBVTT\n\n")
    assert re.sub(r"(?m)^(\d+|.* --> .*)$", "", srt).split() == text.split()
    assert re.sub(r"(?m)^(WEBVTT|.* --> .*)$", "", vtt).split() == text.split()


def test_verbose_json_with_words(transcribe):
    reply = transcribe(response_format="verbose_json", timestamp_granularities=["word", "segment"])
    assert (reply.task, reply.language, reply.duration) == ("transcribe", "english", pytest.approx(7.207, abs=0.01))
    assert [segment.id for segment in reply.segments] == list(range(len(reply.segments)))
    assert "".join(segment.text for segment in reply.segments).strip() == reply.text
    assert [word.word for word in reply.words] == reply.text.split()
    times = [time for word in reply.words for time in (word.start, word.end)]
    assert times == sorted(times) and 6 < times[-1] <= reply.duration
    assert transcribe(response_format="verbose_json").words is None


def test_logprobs_spell_the_text(transcribe):
    reply = transcribe(recordings.path("mandarin"), language="zh", include=["logprobs"])
    assert bytes(int(byte) for token in reply.logprobs for byte in token.bytes).decode().strip() == reply.text
    assert all(-math.inf < token.logprob <= 0 for token in reply.logprobs)


def test_channels_are_speakers_in_every_format(transcribe, call):
    reply = transcribe(call, response_format="diarized_json")
    assert [line[:3] for line in reply.text.splitlines()] == ["A: ", "B: ", "A: "]
    assert says(" ".join(segment.text for segment in reply.segments if segment.speaker == "B"), "train")
    for response_format in ("json", "verbose_json", "text", "srt", "vtt"):
        reply = transcribe(call, response_format=response_format, extra_body={"channel_names": ["agent", "customer"]})
        assert re.search("agent.*customer.*agent", getattr(reply, "text", reply), re.DOTALL), response_format


def test_a_known_speaker_is_never_a_file_of_the_server(transcribe):
    path = str(recordings.path("garden"))
    for references in ([path], []):
        with pytest.raises(openai.BadRequestError, match="one data URL for each"):
            transcribe(known_speaker_names=["Ann"], known_speaker_references=references)
    reply = transcribe(extra_body={"known_speakers": f"Ann={path}"})
    assert "no effect here: known_speakers" in reply.warnings[0]["message"] and "Ann" not in reply.text


def test_deltas_add_up_to_the_text(transcribe, tmp_path):
    samples = recordings.join(recordings.speech("garden"), recordings.silence(4), recordings.speech("train"))
    file = recordings.write(tmp_path / "two-windows.wav", samples)
    *deltas, done = transcribe(file, stream=True, include=["logprobs"])
    assert len(deltas) > 1 and {delta.type for delta in deltas} == {"transcript.text.delta"}
    assert "".join(delta.delta for delta in deltas) == done.text == transcribe(file).text
    assert [token.token for delta in deltas for token in delta.logprobs] == [token.token for token in done.logprobs]
    assert done.usage.total_tokens == done.usage.input_tokens + done.usage.output_tokens > 0


def test_a_diarized_stream_has_segments(server, call):
    reply = post(server, call.read_bytes(), response_format="diarized_json", stream="true")
    *events, done = [STREAM_EVENT.validate_python(event, strict=True) for event in events_of(reply.text)]
    deltas, segments = events[::2], events[1::2]
    assert [delta.segment_id for delta in deltas] == [segment.id for segment in segments]
    assert {segment.speaker for segment in segments} == {"A", "B"}
    assert "".join(delta.delta for delta in deltas) == done.text


def test_a_failure_after_the_stream_has_begun_is_an_error_event(transcribe):
    stream = transcribe(stream=True, extra_body={"start": 100})
    with pytest.raises(openai.APIError, match="start is past its end"):
        list(stream)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_translation(server):
    create, file = server.openai().audio.translations.create, recordings.path("spanish-family")
    reply = create(file=file, model="whisper-1", response_format="verbose_json")
    assert reply.language == "english" and "family" in reply.text
    assert create(file=file, model="whisper-1").text == reply.text


def test_silence_is_a_valid_empty_reply(transcribe, tmp_path):
    for seconds in (0, 3):
        file = recordings.write(tmp_path / "quiet.wav", recordings.silence(seconds))
        assert transcribe(file, response_format="verbose_json", prompt="Zbigniew").segments == []
        assert [transcribe(file, response_format=each) for each in ("text", "srt")] == ["", ""]
        assert transcribe(file, response_format="vtt").strip() == "WEBVTT"
        assert [event.text for event in transcribe(file, stream=True)] == [""]


def test_warnings_travel_in_a_field_and_a_header(server):
    fields = {"prompt": "word " * 30_000, "sparkle": "1", "timestamps": "false"}
    reply = post(server, **fields)
    assert {warning["code"] for warning in reply.json()["warnings"]} == {"hint_trimmed", "hint_unused"}
    for other in (reply, post(server, response_format="srt", **fields), post(server, stream="true", **fields)):
        assert json.loads(other.headers["x-sayso-warnings"]) == reply.json()["warnings"]


def test_beams_and_penalties_reach_the_decoder(transcribe):
    beams = {"use_beam_search": True, "n": 3, "length_penalty": 1.0, "repetition_penalty": 1.1, "presence_penalty": 0.1}
    assert says(transcribe(extra_body=beams).text, "hello")
    assert transcribe(extra_body=beams | {"frequency_penalty": -2, "vad": False, "max_completion_tokens": 4}).warnings


def test_models(server, transcribe):
    models = server.openai().models
    assert [model.id for model in models.list()] == ["tiny", "team/second"]
    second = models.retrieve("team/second")
    assert (second.id, second.tasks, second.word_timestamps) == ("team/second", ["transcribe"], True)
    assert says(transcribe(model="team/second").text, "hello")
    for ask in (lambda: models.retrieve("huge"), lambda: transcribe(model="huge")):
        with pytest.raises(openai.NotFoundError, match="'huge' is not loaded for speech, only tiny, team/second"):
            ask()


@pytest.mark.parametrize(
    ("fields", "param", "reason"),
    [
        ({"language": "klingon"}, "language", "does not know Klingon"),
        ({"response_format": "doc"}, "response_format", "verbose_json"),
        ({"temperature": "warm"}, "temperature", "number"),
        ({"temperature": "nan"}, "temperature", "from 0 to 2"),
        ({"use_beam_search": "true", "n": "99"}, "n", "from 1 to 16"),
        ({"suppress_tokens": "999999", "stream": "true"}, "suppress_tokens", "from -1 to"),
        ({"channel_names": "a,b"}, "file", "2 names for 1 channel"),
    ],
)
def test_a_wrong_field_is_named(server, fields, param, reason):
    error = error_of(post(server, **fields), 400)
    assert error["param"] == param and reason in error["message"]


def test_what_is_not_audio_is_refused_with_the_reason(server, tmp_path):
    video = recordings.write_video(tmp_path / "v.mp4", seconds=1).read_bytes()
    for audio, reason in ((video, "a video with no sound"), (b"plain words", "not audio"), (b"", "the file is empty")):
        for stream in ("true", "false"):
            assert error_of(post(server, ("x.wav", audio), stream=stream), 400)["message"].startswith(
                f"x.wav: {reason}"
            )


def test_unknown_routes_and_methods_use_the_envelope(server):
    error_of(server.http.get("/v1/chat/completions"), 404)
    error_of(server.http.get("/v1/audio/transcriptions"), 405)


def test_a_client_may_choose_the_request_id(server):
    assert server.http.get("/v1/models", headers={"X-Request-Id": "call-17"}).headers["x-request-id"] == "call-17"
    assert server.http.get("/v1/models", headers={"X-Request-Id": "a b"}).headers["x-request-id"].startswith("req_")
