"""Realtime turns of about 7 s, sent at their natural pace and timed from `committed` to `completed`.

    python -m benchmarks.realtime MANIFEST --model base

The same clips also go to the file route, one at a time. It needs the test dependencies.
"""

import asyncio
import json
import time
from base64 import b64encode
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from websockets.asyncio.client import ClientConnection, connect

from asr.audio import SAMPLE_RATE
from benchmarks.audio import encoded, samples_of
from benchmarks.harness import print_figures, run
from benchmarks.server_load import timed_post
from serving.evaluation.wer import count_errors, error_rate
from serving.manifest import read_manifest
from tests.servers import Server

RATE = 24_000
TURN_SECONDS = 7
PAUSE_SECONDS = 1
REST_SECONDS = 0.3  # before each file, so that it too finds the server idle
APPEND_SECONDS = 0.05
APPEND_BYTES = round(2 * RATE * APPEND_SECONDS)


@dataclass(frozen=True)
class Clip:
    pcm: bytes
    reference: str
    file_seconds: float
    file_text: str


def main(manifest: Path, *, model: str = "base", connections: int = 8, turns: int = 4, language: str = "en") -> None:
    """One connection with manual commits; then all of them, staggered, with manual commits and with server VAD."""
    spoken = [(samples_of(row.audio), row.fields["text"]) for row in read_manifest(manifest, ["text"])]
    spoken.sort(key=lambda pair: abs(len(pair[0]) - TURN_SECONDS * SAMPLE_RATE))
    # No encoder cache, or the socket would reuse the file route's work.
    with Server("--model", model, "--encoder-cache", 0) as server:
        clips = []
        for samples, reference in spoken[: connections * turns]:
            wav = encoded(samples, rate=RATE)
            time.sleep(REST_SECONDS)
            clips.append(Clip(wav.partition(b"data")[2][4:], reference, *timed_post(server, wav, language=language)))
        url = f"{server.url.replace('http', 'ws')}/v1/realtime"
        for count, vad in ((1, None), (connections, None), (connections, {"type": "server_vad"})):
            settings = {"turn_detection": vad, "transcription": {"language": language}}
            asyncio.run(_measure(url, settings, [clips[i * turns : (i + 1) * turns] for i in range(count)]))


async def _measure(url: str, settings: dict, scripts: list[list[Clip]]) -> None:
    stagger = (TURN_SECONDS + PAUSE_SECONDS) / len(scripts)
    talks = await asyncio.gather(*(talk(url, settings, script, i * stagger) for i, script in enumerate(scripts)))
    clips, turns = [clip for script in scripts for clip in script], [turn for own in talks for turn in own]
    waits = np.array([seconds for seconds, _ in turns])

    def wer(texts: list[list[str]]) -> float:
        references = [" ".join(clip.reference for clip in script) for script in scripts]
        pairs = zip(references, map(" ".join, texts), strict=True)
        return error_rate([count_errors(*pair, settings["transcription"]["language"]) for pair in pairs])

    figures = {
        "connections": len(scripts),
        "turns": len(turns),
        "clip_seconds": np.mean([len(clip.pcm) / 2 / RATE for clip in clips]),
        "p50": np.median(waits),
        "p95": np.percentile(waits, 95),
        "file_p50": np.median([clip.file_seconds for clip in clips]),
        "wer": wer([[text for _, text in own] for own in talks]),
        "file_wer": wer([[clip.file_text for clip in script] for script in scripts]),
    }
    if not settings["turn_detection"]:
        figures["over_file"] = waits.sum() / sum(clip.file_seconds for clip in clips)
        figures["same_text"] = sum(text == clip.file_text for (_, text), clip in zip(turns, clips, strict=True))
    print_figures({"commits": "server_vad" if settings["turn_detection"] else "manual"} | figures, digits=3)


async def talk(url: str, settings: dict, script: list[Clip], delay_seconds: float) -> list[tuple[float, str]]:
    """Each turn's wait and text."""
    await asyncio.sleep(delay_seconds)
    async with connect(url, proxy=None) as socket:
        await socket.send(json.dumps({"type": "session.update", "session": {"audio": {"input": settings}}}))
        _, turns = await asyncio.gather(_speak(socket, script, not settings["turn_detection"]), _listen(socket))
    return turns


async def _speak(socket: ClientConnection, script: list[Clip], commits: bool) -> None:
    due = time.perf_counter()
    for clip in script:
        pcm = clip.pcm if commits else clip.pcm + bytes(2 * RATE * PAUSE_SECONDS)
        for start in range(0, len(pcm), APPEND_BYTES):
            due += APPEND_SECONDS
            await asyncio.sleep(due - time.perf_counter())
            audio = b64encode(pcm[start : start + APPEND_BYTES]).decode()
            await socket.send(json.dumps({"type": "input_audio_buffer.append", "audio": audio}))
        if commits:
            await socket.send(json.dumps({"type": "input_audio_buffer.commit"}))
            due += PAUSE_SECONDS
    await socket.send(json.dumps({"type": "input_audio_buffer.clear"}))  # its answer says that no more turns will come


async def _listen(socket: ClientConnection) -> list[tuple[float, str]]:
    committed_at, turns, has_ended = {}, [], False
    while committed_at or not has_ended:
        event = json.loads(await asyncio.wait_for(socket.recv(), 120))
        match event["type"].rpartition(".")[2]:
            case "committed":
                committed_at[event["item_id"]] = time.perf_counter()
            case "completed":
                turns.append((time.perf_counter() - committed_at.pop(event["item_id"]), event["transcript"]))
            case "cleared":
                has_ended = True
            case "error" | "failed":
                raise RuntimeError(event["error"])
    return turns


if __name__ == "__main__":
    run(main)
