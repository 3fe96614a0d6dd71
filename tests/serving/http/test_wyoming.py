"""The Wyoming port of a real server, with the `wyoming` package's client."""

import asyncio
import re

import numpy as np
import pytest
from wyoming.asr import Transcribe
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.event import Event
from wyoming.info import Describe, Info

from asr import OptionError
from serving.http.settings import ServerSettings
from tests.recordings import RATE, speech
from tests.servers import Server, wait_for
from tests.serving.http.calls import says
from tests.systems import posix_only


def converse(server, script):
    async def run():
        port = int(re.search(r"Wyoming is on tcp://127.0.0.1:(\d+)", server.log)[1])
        async with asyncio.timeout(120), AsyncTcpClient("127.0.0.1", port) as client:
            return await script(client)

    return asyncio.run(run())


async def speak(client, sample, channels=1, **asked):
    await client.write_event(Transcribe(**asked).event())
    await client.write_event(AudioStart(RATE, 2, channels).event())
    for chunk in np.array_split((speech(sample) * 2**15).astype("<i2"), 40):
        await client.write_event(AudioChunk(RATE, 2, channels, chunk.repeat(channels).tobytes()).event())


async def until(client, kind):
    events = [await client.read_event()]
    while events[-1].type != kind:
        events.append(await client.read_event())
    return events


def test_describe_lists_the_models_and_the_scripts_of_chinese(server):
    async def script(client):
        await client.write_event(Describe().event())
        return Info.from_event(await client.read_event())

    [program] = converse(server, script).asr
    assert [model.name for model in program.models] == ["tiny", "team/second"]
    assert program.installed and program.models[0].installed and {"en", "de"} <= {*program.models[0].languages}
    assert {"zh", "zh-CN", "zh-TW"} <= {*program.models[0].languages}


def test_a_key_needs_named_clients_and_no_other_is_served():
    with pytest.raises(OptionError, match="--wyoming-clients"):
        ServerSettings(api_key="sk-sesame", wyoming_port=0)
    with pytest.raises(OptionError, match="addresses, not names"):
        ServerSettings(wyoming_clients=("homeassistant.local",))

    async def script(client):
        await speak(client, "word")
        return await client.read_event(), await client.read_event()

    flags = "--model", "tiny", "--wyoming-port", 0, "--wyoming-clients", "192.0.2.0/24", "--wyoming-clients", "::1"
    with Server(*flags, api_key="sk-sesame") as server:
        error, end = converse(server, script)
        assert (error.data["code"], end) == ("client_not_allowed", None) and "refused 127.0.0.1" in server.log


def test_a_language_that_the_default_model_lacks_goes_to_one_that_has_it():
    async def script(client):
        await speak(client, "word", language="de")
        await client.write_event(AudioStop().event())
        while (event := await client.read_event()).type not in ("transcript", "error"):
            pass
        return event

    with Server("--model", "tiny.en", "--model", "tiny", "--wyoming-port", 0) as server:
        assert converse(server, script).data.get("language") == "de"


def test_text_comes_while_audio_arrives_and_a_connection_can_be_used_again(server):
    async def script(client):
        await speak(client, "train", language="en-GB")
        events = await until(client, "transcript-chunk")
        await client.write_event(AudioStop().event())
        events += await until(client, "transcript-stop")
        await speak(client, "phrase", channels=2, name="team/second", transcript_names=["Zyx"])
        await client.write_event(AudioStop().event())
        second = await until(client, "transcript-stop")
        await client.write_event(AudioStop().event())
        return events, second, await until(client, "transcript-stop")

    first, second, empty = converse(server, script)
    assert (first[0].type, first[-2].type) == ("transcript-start", "transcript")
    assert says(first[-2].data["text"], "train") and says(second[-2].data["text"], "phrase")
    assert second[-2].data["language"] == "en" and empty[-2].data["text"] == ""


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        ([Transcribe(language="xx").event(), AudioStart(RATE, 2, 1).event()], "language"),
        ([Transcribe(name="huge").event(), AudioStart(RATE, 2, 1).event()], "not loaded"),
        ([AudioChunk(RATE, 3, 1, bytes(6)).event()], "width"),
        ([AudioChunk(0, 2, 1, bytes(6)).event()], "sample_rate"),
        ([Event("audio-chunk", {}, bytes(6))], "lacks a field"),
        ([AudioChunk(RATE, 2, 1, bytes(17 * 2**20)).event()], "16 MiB"),
    ],
)
def test_a_wrong_event_gets_an_error(server, events, cause):
    async def script(client):
        for event in events:
            await client.write_event(event)
        return (await until(client, "error"))[-1]

    assert cause in converse(server, script).data["text"] and "Traceback" not in server.log


def test_a_client_that_leaves_frees_its_work(server):
    converse(server, lambda client: speak(client, "train"))
    wait_for(server.is_idle)
    assert "Traceback" not in server.log


def test_a_line_that_is_no_event_gets_an_error_and_its_place_is_free_at_once(server):
    async def script(client):
        client._writer.write(b"hello\n")
        return await client.read_event(), server.metrics()["realtime_sockets"]

    wait_for(server.is_idle)
    error, sockets = converse(server, script)
    assert "not a Wyoming event" in error.data["text"] and sockets == 0


@pytest.mark.system
@posix_only
def test_sigterm_ends_the_utterance_of_a_client_that_has_gone_quiet():
    async def script(client):
        await speak(client, "phrase", language="en")
        await until(client, "transcript-chunk")
        server.process.terminate()
        return (await until(client, "transcript"))[-1]

    with Server("--model", "tiny", "--wyoming-port", 0, "--drain-seconds", 16) as server:
        assert says(converse(server, script).data["text"], "phrase") and server.process.wait(60) == 0
