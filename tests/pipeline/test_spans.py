"""Whatever a model returns, every moment is accounted for, and what is turned down is reported at every front door."""

import json
import random
from contextlib import nullcontext
from itertools import pairwise

import numpy as np
import pytest
from starlette.testclient import TestClient

from asr.engine.engine import EngineThread
from asr.engine.requests import GenerateOutput, GenerateRequest
from asr.pipeline import word_times
from asr.sampling.params import Hypothesis
from serving.cli import main
from serving.http.app import create_app
from serving.http.service import Service
from serving.http.settings import ServerSettings
from serving.jobs.batch.workers import LocalWorkers
from tests import recordings
from tests.recordings import RATE, chord, join, noise, silence, speech
from tests.serving.http.calls import TRANSCRIPTIONS, events_of

SOUNDS = [speech("garden"), speech("train"), speech("word"), silence(1), silence(7), chord(3), noise(2, -30)]
WORDS = [" one", " two", " Three.", " four,", " ...", " harbour"]


@pytest.fixture
def wild_model(base, monkeypatch):
    """Answers at random, but always alike for one request. Returns the seconds of audio that it was asked about."""
    model, submit, asked = base._catalogue.families["base"], EngineThread.submit, []

    def answer(engine, request):
        if not isinstance(request, GenerateRequest):
            return submit(engine, request)
        seconds, params = len(request.clip.samples) / RATE, request.search.params
        asked.append(seconds)
        draw = random.Random(repr((seconds, request.sequences[0].tokens, params.temperature, params.beam_size)))
        times = sorted(int(50 * draw.uniform(0, min(30, seconds + 2))) for _ in range(2 * draw.randrange(4) + 1))
        tokens = []
        for index, time in enumerate(times):
            tokens.append(model.vocabulary.first_timestamp + time)
            if index % 2 == 0:
                phrase = "".join(draw.choices(WORDS, k=draw.choice([0, 1, 3, 12]))) * draw.choice([1, 1, 1, 15])
                tokens += model.tokenise(phrase)[:60]
        logprob = draw.choice([-0.05, -0.6, -2.5])
        hypothesis = Hypothesis(tuple(tokens), (logprob,) * len(tokens), logprob * len(tokens), draw.random() < 0.8)
        request.future.set_result(GenerateOutput(hypothesis, draw.choice([0.01, 0.4, 0.95])))
        return request.future

    async def time_tokens(task, attempt, tokens, padding_samples):
        edges = np.linspace(0, attempt.window.seconds + padding_samples / RATE, len(tokens) + 1)
        return list(pairwise(edges.tolist()))

    monkeypatch.setattr(EngineThread, "submit", answer)
    monkeypatch.setattr(word_times, "_time_tokens", time_tokens)
    return asked


def recording(seed):
    return join(*random.Random(seed).choices(SOUNDS, [3, 3, 1, 1, 1, 1, 1], k=9))


@pytest.mark.parametrize("seed", range(40))
def test_spans_cover_the_recording_once_and_each_rejected_one_has_a_warning(base, wild_model, seed):
    draw = random.Random(seed)
    start = draw.choice([0, 1.37])
    switches = {name: draw.random() < 0.5 for name in ("vad", "word_timestamps", "condition_on_previous_text")}
    transcript = base.transcribe(recording(seed), language="en", start=start, **switches)

    spans = transcript.spans
    assert (spans[0].start, spans[-1].end) == pytest.approx((start, transcript.duration), abs=1e-5)
    assert all(span.start < span.end for span in spans) and all(a.end == b.start for a, b in pairwise(spans))
    warned = {(notice.code, notice.start, notice.end): notice.message for notice in transcript.warnings}
    for span in spans:
        if span.state == "rejected" or span.rejected_text:
            assert span.rejected_text[:20] in warned[span.reason, round(span.start, 3), round(span.end, 3)]
    assert all(a.start <= a.end <= b.start for a, b in pairwise(transcript.segments))
    assert any(span.state == "text" for span in spans) or not transcript.segments


@pytest.mark.parametrize("seed", range(3))
def test_the_warnings_reach_every_front_door(base, wild_model, seed, tmp_path, monkeypatch, capfd):
    (tmp_path / "audio").mkdir()
    file = recordings.write(tmp_path / "audio/x.wav", recording(seed))
    transcript = base.transcribe(file, language="en")
    expected = [notice.message for notice in transcript.warnings]
    assert any(span.state == "rejected" for span in transcript.spans)

    def messages(warnings):
        return [warning["message"] for warning in warnings]

    monkeypatch.setattr("serving.cli.transcribe.open_transcriber", lambda *_: nullcontext(base))
    main([str(file), "--language", "en", "-f", "json"])
    printed, errors = capfd.readouterr()
    assert messages(json.loads(printed)["warnings"]) == expected and all(each in errors for each in expected)

    monkeypatch.setattr("serving.cli.batch._open_workers", lambda *_: nullcontext(LocalWorkers(base)))
    main(["batch", str(file.parent), "-o", str(tmp_path / "out"), "--language", "en"])
    assert messages(json.loads((tmp_path / "out/results.jsonl").read_text())["warnings"]) == expected

    service = Service(ServerSettings())
    service.loaded = base
    with TestClient(create_app(service), "http://localhost") as client:

        def post(**fields):
            return client.post(TRANSCRIPTIONS, files={"file": file.read_bytes()}, data={"language": "en", **fields})

        assert (
            messages(post().json()["warnings"])
            == messages(events_of(post(stream="true").text)[-1]["warnings"])
            == expected
        )
        in_header = json.loads(post(response_format="text").headers["X-Sayso-Warnings"])
        assert {each["code"] for each in in_header} >= {notice.code for notice in transcript.warnings}
