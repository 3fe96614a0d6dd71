"""Recordings at /v1/listen, through Deepgram's own SDK. URLs and callbacks are with the tests of jobs."""

import hashlib
import uuid

import pytest
from deepgram.core.api_error import ApiError

from asr import ModelInfo, Options, Segment, Transcript
from serving.http.deepgram.query import ListenQuery
from serving.http.deepgram.replies import recording_reply
from serving.http.recordings import Result
from serving.http.uploads import Upload
from tests import recordings, speaker_weights
from tests.recordings import channels, join, silence, speech
from tests.servers import Server, wait_for
from tests.serving.http.calls import PHRASE, pcm_of, post, says
from tests.serving.http.deepgram_types import best, checked, checked_error


def listen(server, audio=PHRASE, more=None, **parameters):
    options = {"additional_query_parameters": more or {}}
    return checked(
        server.deepgram().listen.v1.media.transcribe_file(request=audio, request_options=options, **parameters)
    )


def test_a_file_has_the_text_and_the_words_of_openais_route(server):
    reply = listen(server, model="nova-3", smart_format=True, tag=["a,b", "c"], extra="order:7:8", mip_opt_out=True)
    theirs = post(server, response_format="verbose_json", timestamp_granularities="word").json()
    assert best(reply)["transcript"] == theirs["text"]
    words = [(word["punctuated_word"], word["start"], word["end"]) for word in best(reply)["words"]]
    assert words == [(word["word"], word["start"], word["end"]) for word in theirs["words"]]

    metadata = reply["metadata"]
    assert (metadata["sha256"], metadata["duration"]) == (hashlib.sha256(PHRASE).hexdigest(), theirs["duration"])
    assert (metadata["tags"], metadata["extra"]) == (["a,b", "c"], {"order": "7:8"}) and "warnings" not in metadata
    assert metadata["model_info"][metadata["models"][0]]["name"] == "tiny"
    wait_for(lambda: "POST /v1/listen 200 " in server.log and str(uuid.UUID(metadata["request_id"])) in server.log)


def test_raw_audio_with_no_punctuation(server):
    audio = pcm_of(speech("phrase"))
    reply = listen(server, audio, {"sample_rate": 16_000}, encoding="linear16", punctuate=False, model="team/second")
    assert best(reply)["transcript"] == "please close the window before you leave"
    assert [word["word"] for word in best(reply)["words"]] == best(reply)["transcript"].split()
    assert reply["metadata"]["sha256"] == hashlib.sha256(audio).hexdigest()


def test_utterances_and_paragraphs_end_at_pauses(server, tmp_path):
    audio = recordings.write(tmp_path / "a.wav", join(speech("garden"), silence(3), speech("phrase"))).read_bytes()
    reply = listen(server, audio, utterances=True, utt_split=2, paragraphs=True)
    first, second = reply["results"]["utterances"]
    assert says(first["transcript"], "garden") and says(second["transcript"], "phrase")
    assert first["words"] + second["words"] == best(reply)["words"] and second["start"] - first["end"] > 2
    paragraphs = best(reply)["paragraphs"]
    assert [len(each["sentences"]) for each in paragraphs["paragraphs"]] == [2, 1]
    assert paragraphs["transcript"] == f"\n{first['transcript']}\n\n{second['transcript']}"


def test_channels_stay_apart_even_if_one_is_silent(server, tmp_path):
    sides = channels(speech("phrase"), silence(1), speech("spanish-family"))
    reply = listen(server, recordings.write(tmp_path / "a.wav", sides).read_bytes(), multichannel=True, utterances=True)
    assert reply["metadata"]["channels"] == 3 and says(best(reply, 0)["transcript"], "phrase")
    assert [each.get("detected_language") for each in reply["results"]["channels"]] == ["en", None, "es"]
    assert all(each.get("language_confidence", 1) > 0.5 for each in reply["results"]["channels"])
    assert best(reply, 1)["words"] == [] and "speaker" not in best(reply, 0)["words"][0]
    assert {each["channel"] for each in reply["results"]["utterances"]} == {0, 2}


@pytest.mark.system
def test_speakers_are_numbered_within_each_channel(tmp_path):
    talk = join(speech("garden"), silence(1), speech("spanish-school"))
    audio = recordings.write(tmp_path / "a.wav", channels(speech("train"), talk)).read_bytes()
    with Server("--model", "tiny", "--speaker-model", speaker_weights.checkpoint()) as server:
        reply = listen(server, audio, diarize=True, multichannel=True, paragraphs=True, language="multi")
    assert {word["speaker"] for word in best(reply, 0)["words"]} == {0}
    assert {(word["speaker"], word["language"]) for word in best(reply, 1)["words"]} == {(0, "en"), (1, "es")}
    assert "\n\nSpeaker 1: " in best(reply, 1)["paragraphs"]["transcript"]


MODELS = {
    "m": ModelInfo(
        name="m", source="m", revision="1", backend="", languages=(), translates=False, word_timestamps=False
    )
}


@pytest.mark.parametrize(
    ("query", "options"),
    [
        (
            {"keyterm": "Ada, Countess", "keywords": ["x:2", "y:-1", "3:1 win"]},
            {"language": "it", "hotwords": ("Ada, Countess", "x", "3:1 win")},
        ),
        ({"language": "en-US", "filler_words": "true"}, {"language": "en-US", "verbatim": True}),
        ({"language": "multi", "language_hint": ["en", "es"]}, {"languages": ("en", "es")}),
        ({"language": "en", "detect_language": "true"}, {}),
        ({"detect_language": ["de", "fr"]}, {"languages": ("de", "fr")}),
        ({"diarize_model": "latest", "detect_language": "false"}, {"language": "it", "diarize": True}),
    ],
)
def test_parameters_become_options(query, options):
    assert ListenQuery.model_validate(query).as_request(MODELS, Options(language="it")).options == Options(**options)


def test_a_model_that_times_no_words_still_gives_its_text(tmp_path):
    query = ListenQuery(utterances=True, paragraphs=True, punctuate=False)
    transcript = Transcript(segments=(Segment(start=0, end=2, text=' "It\'s -5%, C#."'),), language="en", duration=2)
    (tmp_path / "a").touch()
    result = Result(query.as_request(MODELS, Options()), Upload(tmp_path / "a"), MODELS["m"], transcript, {})
    reply = checked(recording_reply(query, "id", result))
    assert best(reply)["transcript"] == reply["results"]["utterances"][0]["transcript"] == "it's -5% c#"
    assert best(reply)["words"] == [] and reply["metadata"]["warnings"][0]["parameter"] == "model"


def test_what_is_not_done_is_warned_of(server):
    unmet = {"summarize": "v2", "replace": "a:b", "keywords": "window:5"}
    reply = listen(server, more={"interim_results": "true"}, sentiment=False, profanity_filter=False, **unmet)
    warnings = reply["metadata"]["warnings"]
    assert {each["parameter"] for each in warnings} == {*unmet, "interim_results"}
    assert all(each.keys() == {"parameter", "type", "message"} for each in warnings)


@pytest.mark.parametrize(
    ("parameters", "status", "code"),
    [
        ({"redact": "phi"}, 400, "INVALID_QUERY_PARAMETER"),
        ({"redact": ["dob", "pci", "false"]}, 400, "INVALID_QUERY_PARAMETER"),
        ({"profanity_filter": True}, 400, "INVALID_QUERY_PARAMETER"),
        ({"utt_split": "long"}, 400, "INVALID_QUERY_PARAMETER"),
        ({"language": "klingonese"}, 400, "INVALID_QUERY_PARAMETER"),
        ({"model": "large\r\né"}, 404, "Not Found"),
        ({"audio": b"no audio"}, 400, "Bad Request"),
        ({"callback": "http://127.0.0.1:9/"}, 400, "Bad Request"),
    ],
)
def test_errors_have_deepgrams_shape(server, parameters, status, code):
    with pytest.raises(ApiError) as refusal:
        listen(server, **parameters)
    assert (refusal.value.status_code, checked_error(refusal.value.body)) == (status, code)
    assert refusal.value.headers["dg-request-id"] == refusal.value.body["request_id"]


def test_the_key_and_the_limits_are_the_servers(server, small_server):
    with pytest.raises(ApiError) as refusal:
        server.deepgram("wrong").listen.v1.media.transcribe_file(request=PHRASE)
    assert (refusal.value.status_code, checked_error(refusal.value.body)) == (401, "INVALID_AUTH")
    assert checked_error(server.http.post("/speech/v1/listen", json={"link": "x"}).json()) == "Bad Request"
    assert checked_error(small_server.http.post("/v1/listen", content=bytes(3_100_000)).json()) == "PAYLOAD_TOO_LARGE"
    too_long = small_server.http.post("/v1/listen?encoding=mulaw&sample_rate=4000", content=b"\xff" * 4000 * 601)
    assert too_long.status_code == 413 and "longer than" in too_long.json()["err_msg"]
