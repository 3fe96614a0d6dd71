"""The parts of a stream and of the queue that depend on timing, driven step by step."""

import asyncio
from types import SimpleNamespace

from asr import Segment
from serving.http import streaming
from serving.http.transcription_request import parse_request
from tests.serving.http.calls import events_of
from tests.serving.http.test_transcription_request import MODELS


def test_text_leaves_at_once_then_keep_alives_then_an_error_that_tells_no_secret(monkeypatch):
    monkeypatch.setattr(streaming, "PROGRESS_SECONDS", 0)
    sent = []

    async def send(message):
        sent.append(message.get("body", b"").decode())

    async def transcribe(on_segment):
        await on_segment(Segment(start=0, end=1, text=" One."))
        assert "One." in sent[-1]
        while not sent[-1].startswith(":"):
            await asyncio.sleep(0)
        raise RuntimeError("a secret")

    response = streaming.EventStream(
        parse_request({}, MODELS), SimpleNamespace(done_seconds=1, expected_seconds=4), transcribe, {}, idle_seconds=60
    )
    asyncio.run(asyncio.wait_for(response({}, asyncio.Event().wait, send), 60))
    delta, failure = events_of("".join(sent))
    assert delta["delta"] == "One." and ': progress {"done": 1, "duration": 4}\n\n' in sent
    assert failure["error"]["type"] == "server_error" and "secret" not in failure["error"]["message"]
