"""A user's program, written from the manual of release 0.1.0. Run it from the root of a clone.

It uses only what that manual shows, and must go on working as it is. Change it only together with an upgrade step in
CHANGELOG.md.
"""

import asyncio
import base64
import json
import re
import subprocess
import tempfile
import time
from pathlib import Path

import httpx2
import numpy as np
import soundfile
from openai import OpenAI

import asr
from asr import Options, Settings, SubtitleStyle, Transcriber, read_transcript, render

PHRASE, TRAIN = "samples/phrase.flac", "samples/train.flac"
SAID = "close the window"
EMBEDDER, RERANKER = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
PUBLIC_NAMES = """FORMATS EngineStatus InputError MemoryBudgetError MemoryPlan ModelError ModelInfo Notice OptionError
Options SaysoError Segment Settings SubtitleStyle TextModel TextOptions Transcriber Transcript Transcription Word
read_transcript render"""
EVERY_OPTION = {
    "language": "en", "languages": (), "language_per_window": False, "task": "transcribe", "prompt": "A request.",
    "hotwords": ["window"], "start": 0, "end": 60, "audio_track": 0, "split_channels": False, "channel_names": ["Ann"],
    "word_timestamps": True, "timestamps": True, "vad": True, "beam_size": 2, "patience": 1, "length_penalty": 1,
    "temperature": 0, "best_of": 1, "seed": 1, "top_k": 0, "top_p": 1, "min_p": 0, "repetition_penalty": 1,
    "presence_penalty": 0, "frequency_penalty": 0, "max_tokens": 100, "suppress_tokens": [-1],
    "condition_on_previous_text": False, "compression_ratio_threshold": 2.4, "logprob_threshold": -1,
    "no_speech_threshold": 0.6, "fallback_step": None,
}  # fmt: skip


def samples_of(path, dtype):
    samples, rate = soundfile.read(path, dtype=dtype)
    assert rate == 16000
    return samples


def raises(kind, call):
    try:
        call()
    except kind as error:
        return isinstance(error, asr.SaysoError)
    return False


def use_the_library(folder):
    assert all(getattr(asr, name) and name in asr.__all__ for name in PUBLIC_NAMES.split())
    with Transcriber({"fast": "tiny", "rerank": RERANKER}, Settings(device="cpu", memory_budget="4GB")) as transcriber:
        transcript = transcriber.transcribe(PHRASE, Options(**EVERY_OPTION), model="fast", priority="short")
        [segment] = transcript.segments
        assert SAID in transcript.text and transcript.language == "en" and not transcript.warnings
        assert segment.speaker == "Ann" and segment.token_logprobs and 0 < segment.confidence <= 1
        assert "".join(word.word for word in segment.words) == segment.text
        with open(PHRASE, "rb") as file:
            for audio in (file, Path(PHRASE).read_bytes(), samples_of(PHRASE, "float32")):
                assert SAID in transcriber.transcribe(audio, language="English").text

        stream = transcriber.stream(PHRASE)
        assert [each.text for each in stream] == [each.text for each in stream.result().segments]
        assert stream.done_seconds > 2 and stream.expected_seconds > 2 and not stream.warnings
        asyncio.run(use_async(transcriber))

        assert raises(asr.InputError, lambda: transcriber.transcribe("missing.mp3"))
        assert raises(asr.OptionError, lambda: transcriber.transcribe(PHRASE, beam_size=0))
        assert "en" in transcriber.models["fast"].languages and transcriber.models["fast"].revision
        assert isinstance(transcriber.memory, asr.MemoryPlan) and isinstance(transcriber.status(), asr.EngineStatus)
        scores = transcriber.text_models["rerank"].score("When is the ferry?", ["Bees hum.", "It leaves at nine."])
        assert np.argmax(scores) == 1
    assert raises(asr.ModelError, lambda: Transcriber("no such model"))

    assert all("window" in render(transcript, name) for name in asr.FORMATS)
    (folder / "saved.json").write_text(render(transcript, "json"), encoding="utf-8")
    subtitles = render(read_transcript(folder / "saved.json"), "vtt", SubtitleStyle(max_line_width=32))
    assert subtitles.startswith("WEBVTT") and "<v Ann>" in subtitles


async def use_async(transcriber):
    assert SAID in "".join([segment.text async for segment in transcriber.stream(PHRASE)])
    phrase, train = await asyncio.gather(*(transcriber.stream(path) for path in (PHRASE, TRAIN)))
    assert SAID in phrase.text and "train" in train.text


def transcribe(*arguments, status=0, **keywords):
    done = subprocess.run(["transcribe", *map(str, arguments)], stdout=subprocess.PIPE, **keywords)
    assert done.returncode == status, arguments
    return done.stdout.decode()


def use_the_command(folder):
    assert SAID in transcribe("-", "--model", "tiny", "--beam_size", "2", input=Path(PHRASE).read_bytes())
    transcribe(PHRASE, TRAIN, "missing.mp3", "--model", "tiny", "-o", folder / "out", "-f", "srt,json", status=1)
    assert "-->" in (folder / "out/train.srt").read_text()
    saved = json.loads((folder / "out/phrase.json").read_text())
    assert {"version", "text", "language", "duration", "model", "warnings", "segments"} <= saved.keys()
    assert {"id", "seek", "start", "end", "text", "tokens", "avg_logprob", "speaker"} <= saved["segments"][0].keys()
    assert transcribe("render", folder / "out/phrase.json", "-f", "tsv").startswith("start\tend\ttext")
    transcribe(PHRASE, "--language", "Klingon", status=2)

    (folder / "calls.csv").write_text(f"id,audio,language\n17,{Path(PHRASE).absolute()},en\n")
    transcribe("batch", folder / "calls.csv", "--output-dir", folder / "batch", "--model", "tiny")
    row = json.loads((folder / "batch/results.jsonl").read_text())
    assert row["id"] == "17" and row["text"] == read_transcript(folder / "batch" / row["transcript"]).text

    [hit] = json.loads(transcribe("search", "when does the train leave", folder / "out", "--top", "1", "--json"))
    assert hit["file"].endswith("train.json") and hit["start"] < hit["end"]


def until(condition):
    deadline = time.monotonic() + 300
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value


def use_the_server(folder):
    flags = ["--model", "tiny", "--model", f"embed={EMBEDDER}", "--port", "0", "--api-key", "secret"]
    with open(folder / "log", "w") as log:
        server = subprocess.Popen(["transcribe", "serve", *flags, "--data-dir", folder / "data"], stderr=log)
    try:
        url = until(lambda: re.search(r"(http://127.0.0.1:\d+)\s", (folder / "log").read_text()))[1]
        until(lambda: httpx2.get(f"{url}/health").status_code == 200)
        assert httpx2.get(f"{url}/v1/models").json()["error"]["code"] == "invalid_api_key"
        with OpenAI(base_url=f"{url}/v1", api_key="secret") as client:
            use_uploads(client)
            use_realtime(client)
            use_batches(client)
        metrics = httpx2.get(f"{url}/metrics", headers={"Authorization": "Bearer secret"}).text
        assert "sayso_requests_total" in metrics and "sayso_audio_seconds_total" in metrics
    finally:
        server.terminate()
    assert server.wait() == 0


def use_uploads(client):
    def upload(**fields):
        return client.audio.transcriptions.create(model="whisper-1", file=Path(PHRASE), **fields)

    assert [model.id for model in client.models.list()] == ["tiny", "embed"]
    assert SAID in upload().text and "-->" in upload(response_format="srt")
    assert upload(response_format="verbose_json", timestamp_granularities=["word"]).words[0].word == "Please"
    *deltas, done = upload(stream=True, extra_body={"use_beam_search": True, "n": 2})
    assert SAID in done.text and "".join(event.delta for event in deltas) == done.text
    assert SAID in client.audio.translations.create(model="whisper-1", file=Path(PHRASE)).text
    assert len(client.embeddings.create(model="embed", input="The ferry leaves at nine.").data[0].embedding) == 384


def use_realtime(client):
    pcm = samples_of(PHRASE, "int16").tobytes()
    audio_settings = {"input": {"format": {"type": "audio/pcm", "rate": 16000}, "turn_detection": None}}
    with client.realtime.connect(model="gpt-realtime-whisper") as connection:
        connection.session.update(session={"type": "transcription", "audio": audio_settings})
        connection.input_audio_buffer.append(audio=base64.b64encode(pcm).decode())
        connection.input_audio_buffer.commit()
        last = next(event for event in connection if event.type.endswith(("completed", "failed", "error")))
    assert SAID in last.transcript


def use_batches(client):
    audio = client.files.create(file=Path(PHRASE), purpose="user_data")
    line = {"custom_id": "one", "method": "POST", "url": "/v1/audio/transcriptions", "body": {"file_id": audio.id}}
    lines = client.files.create(file=("lines.jsonl", json.dumps(line).encode()), purpose="batch")
    batch = client.batches.create(input_file_id=lines.id, endpoint=line["url"], completion_window="24h")
    until(lambda: client.batches.retrieve(batch.id).status == "completed")
    result = client.files.content(client.batches.retrieve(batch.id).output_file_id).json()
    assert result["custom_id"] == "one" and SAID in result["response"]["body"]["text"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for use in (use_the_library, use_the_command, use_the_server):
            use(Path(scratch))
            print(f"{use.__name__}: done")
