"""The parts of a stream and of the queue that depend on timing, driven step by step."""

import asyncio

from asr import Segment
from serving.http import streaming
from serving.http.admission import Admission
from serving.http.orders import parse_order
from tests.serving.http.calls import events_of
from tests.serving.http.test_orders import MODELS


def test_text_leaves_at_once_then_keep_alives_then_an_error_that_tells_no_secret(monkeypatch):
    monkeypatch.setattr(streaming, "KEEP_ALIVE_SECONDS", 0)
    sent = []

    async def send(message):
        sent.append(message.get("body", b"").decode())

    async def transcribe(on_segment):
        await on_segment(Segment(start=0, end=1, text=" One."))
        assert "One." in sent[-1]
        while not sent[-1].startswith(":"):
            await asyncio.sleep(0)
        raise RuntimeError("a secret")

    response = streaming.EventStream(parse_order({}, MODELS), transcribe, {}, idle_seconds=60)
    asyncio.run(asyncio.wait_for(response({}, asyncio.Event().wait, send), 60))
    delta, failure = events_of("".join(sent))
    assert delta["delta"] == "One." and ": keep-alive\n\n" in sent
    assert failure["error"]["type"] == "server_error" and "secret" not in failure["error"]["message"]


def test_long_recordings_leave_room_for_short_ones():
    async def who_gets_in():
        admission, entered = Admission(max_active=4, max_queued=9), []

        async def hold(is_long):
            async with admission.turn(is_long):
                entered.append(is_long)
                await asyncio.Event().wait()

        _holding = [asyncio.create_task(hold(is_long)) for is_long in [True] * 4 + [False] * 4]
        await asyncio.sleep(0)
        return list(entered)

    assert asyncio.run(who_gets_in()) == [True, False, False, False]
