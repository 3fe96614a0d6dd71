"""Each test sends what one real client sends, and checks what that client needs."""

from base64 import b64encode

import pytest

from tests import recordings
from tests.serving.http.calls import PHRASE, TRANSCRIPTIONS, error_of, events_of, post, says


@pytest.fixture
def encoded(tmp_path):
    def encoded(suffix, samples=None, **settings):
        samples = recordings.speech("phrase") if samples is None else samples
        return recordings.write(tmp_path / f"phrase{suffix}", samples, **settings).read_bytes()

    return encoded


def heard(reply) -> bool:
    assert (reply.status_code, reply.headers["content-type"]) == (200, "application/json"), reply.text
    return says(reply.json()["text"], "phrase")


def form(*parts: tuple[str, bytes]) -> bytes:
    blocks = (b"--edge\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n" % (a.encode(), b) for a, b in parts)
    return b"".join(blocks) + b"--edge--\r\n"


def post_form(server, content):
    return server.http.post(
        TRANSCRIPTIONS, content=content, headers={"Content-Type": "multipart/form-data; boundary=edge"}
    )


def test_open_webui_sends_an_empty_model_no_length_and_a_misnamed_file(server, encoded):
    body = form(('name="model"', b""), ('name="file"; filename="a.wav"', encoded(".mp3")))
    reply = post_form(server, (body[start : start + 997] for start in range(0, len(body), 997)))
    assert "content-length" not in reply.request.headers and heard(reply)


def test_open_webui_in_its_json_mode(server, encoded):
    audio = {"data": b64encode(encoded(".mp3")).decode(), "format": "mp3"}
    assert heard(server.http.post(TRANSCRIPTIONS, json={"model": "", "language": "en", "input_audio": audio}))


@pytest.mark.parametrize("name", ["timestamp_granularities", "timestamp_granularities[]"])
def test_litellm_substitutes_verbose_json_and_may_drop_the_brackets(server, name):
    reply = post(server, ("audio.wav", PHRASE), model="tiny", response_format="verbose_json", **{name: "word"})
    assert heard(reply) and reply.json()["segments"] and len(reply.json()["words"]) == 7


def test_librechat_sends_a_browsers_webm_and_no_key(small_server, encoded):
    webm = encoded(".webm", rate=48_000, options={"live": "1"})
    assert heard(post(small_server, ("audio.webm", webm, "audio/webm"), model="whisper-1", language="en"))


def test_home_assistant_always_sends_a_prompt(server, encoded):
    stereo = recordings.channels(*[recordings.speech("phrase")] * 2)
    fields = {"model": "gpt-4o-mini-transcribe", "response_format": "json", "prompt": "The user talks to a smart home."}
    assert heard(post(server, ("a.wav", encoded(".wav", stereo, codec="pcm_u8", rate=44_100)), language="en", **fields))
    filipino = post(server, ("a.ogg", encoded(".ogg", rate=48_000)), language="fil", max_tokens="8", **fields)
    assert filipino.json()["languages"] == [{"code": "tl"}]


def test_the_wyoming_bridge_probes_and_then_reads_only_deltas(server):
    assert [server.http.get(path).status_code for path in ("/test", "/readyz")] == [404, 404]
    assert server.http.get("/health").text != "OK"  # or it would take us for another server
    reply = post(server, ("recording.wav", PHRASE), model="whisper-1", response_format="json", stream="true")
    assert reply.headers["content-type"].startswith("text/event-stream")
    assert says("".join(event.get("delta", "") for event in events_of(reply.text)), "phrase")


def test_livekit(server):
    create, file = server.openai().audio.transcriptions.create, ("file.wav", PHRASE, "audio/wav")
    assert says(create(file=file, model="gpt-4o-mini-transcribe", language="en", response_format="json").text, "phrase")
    assert create(file=file, model="whisper-1", language="en", response_format="verbose_json").language == "english"
    reply = create(file=file, model="gpt-transcribe", languages=["de", "en"], keywords=["window", "Sayso"])
    assert says(reply.text, "phrase") and reply.languages[0].code == "en" and not reply.warnings


def test_pipecat(server, encoded):
    create, file = server.openai().audio.transcriptions.create, ("audio.wav", PHRASE, "audio/wav")
    reply = create(file=file, model="gpt-transcribe", language="en", include=["logprobs"])
    assert says(reply.text, "phrase") and reply.logprobs
    assert create(file=file, model="whisper-1", response_format="verbose_json").segments[0].avg_logprob < 0
    answer = recordings.join(recordings.silence(4), recordings.speech("phrase"))
    stereo = encoded(".wav", recordings.channels(answer, recordings.speech("phrase")))
    diarize = {"model": "gpt-4o-transcribe-diarize", "response_format": "diarized_json", "chunking_strategy": "auto"}
    assert create(file=("audio.wav", stereo), **diarize).segments[0].speaker == "B"


def test_npm_puts_the_file_first_and_parses_by_content_type(server):
    file = ('name="file"; filename="unknown_file"', PHRASE)
    assert heard(post_form(server, form(file, ('name="model"', b"whisper-1"))))
    for response_format, media_type in (("text", "text/plain"), ("srt", "text/plain"), ("vtt", "text/vtt")):
        reply = post_form(server, form(file, ('name="response_format"', response_format.encode())))
        assert reply.headers["content-type"] == f"{media_type}; charset=utf-8"


@pytest.mark.parametrize("language", ["", "auto", "en-us", "english"])
def test_hand_written_clients(server, language):
    parts = [('name="file"', PHRASE), ('name="language"', language.encode()), ('name="stream"', b"False")]
    assert heard(post_form(server, form(*parts)))


@pytest.mark.parametrize(
    ("suffix", "name", "media_type"),
    [(".ul", "call.ul", "application/octet-stream"), (".ul", "blob", "audio/basic"), (".al", "blob", "audio/PCMA")],
)
def test_headerless_g711_is_known_by_its_suffix_or_media_type(server, encoded, suffix, name, media_type):
    assert heard(post(server, (name, encoded(suffix), media_type)))


def test_a_broken_request_is_explained(server):
    file = ('name="file"', PHRASE)
    for reply, reason in (
        (post_form(server, form(('name="model"', b"tiny"))), "no part named file"),
        (post_form(server, form(file, file)), "one file"),
        (post_form(server, form(file)[:-100]), "closing boundary"),
        (post_form(server, b"--edge\r\nno header at all\r\n"), "malformed"),
        (server.http.post(TRANSCRIPTIONS, content=PHRASE), "multipart/form-data"),
        (server.http.post(TRANSCRIPTIONS, json=["file"]), "input_audio"),
    ):
        assert reason in error_of(reply, 400)["message"]
