import json

import pytest

from asr import SubtitleStyle, parse_transcript, render
from tests.formats.test_documents import opened, texts
from tests.serving.http.calls import error_of, post


def render_over_http(server, content, **query):
    return server.http.post("/v1/render", content=content, params=query)


def test_a_corrected_transcript_keeps_its_times(server):
    transcript = post(server, include="transcript", word_timestamps="true").json()["transcript"]
    [before] = [word for word in transcript["segments"][0]["words"] if word["word"] == " window"]
    transcript["segments"][0]["text"] = transcript["segments"][0]["text"].replace("window", "café")
    content = json.dumps(transcript).encode()
    assert before | {"word": " café"} in render_over_http(server, content).json()["segments"][0]["words"]

    reply = render_over_http(server, content, format="vtt", max_line_width=12)
    assert reply.headers["content-type"] == "text/vtt; charset=utf-8"
    assert reply.text == render(parse_transcript(content), "vtt", SubtitleStyle(max_line_width=12))


@pytest.mark.parametrize(
    ("content", "query", "cause"),
    [
        (b"words", {"name": "notes.srt"}, "notes.srt: not a transcript"),
        (b"WEBVTT", {"format": "pdf"}, "format: "),
        (b"WEBVTT", {"max_line_width": 0}, "max_line_width must be"),
        (b"00:01.000 --> 00:02.000\nHi.", {"format": "rttm"}, "rttm needs speakers"),
    ],
)
def test_a_fault_is_named(server, content, query, cause):
    assert cause in error_of(render_over_http(server, content, **query), 400)["message"]


def test_it_has_the_key_and_the_limit_of_other_routes(server, small_server):
    error_of(server.http.post("/v1/render", content=b"WEBVTT", headers={"Authorization": "Bearer wrong"}), 401)
    error_of(render_over_http(small_server, b" " * 4_000_000), 413)


def test_subtitles_are_retimed_and_their_broken_rules_are_in_a_header(server):
    reply = render_over_http(server, b"1\n00:00:01,000 --> 00:00:01,300\n<i>Go.</i>\n", format="ttml", shift=2)
    assert '<p region="bottom" begin="00:00:03.000" end="00:00:03.300"><span tts:fontStyle="italic">Go.' in reply.text
    [warning] = json.loads(reply.headers["X-Sayso-Warnings"])
    assert (warning["code"], warning["start"]) == ("cue_too_short", 3)


@pytest.mark.parametrize(("format", "media_type"), [("html", "text/html"), ("docx", "wordprocessingml.document")])
def test_a_document_has_the_title_and_date_of_the_query(server, format, media_type):
    reply = render_over_http(server, b"00:01.000 --> 00:02.000\nHi.", format=format, name="Call", date="2026-03-31")
    assert media_type in reply.headers["content-type"]
    assert texts(opened(reply.content, format))[:2] == ["Call", "Date: 2026-03-31 · Length: 00:00:02"]
