"""Models that pool, in the scheduler that decodes speech."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from asr.contract.pooling import Layout, PoolingFamily, TextCapabilities
from asr.core.errors import ModelError
from asr.engine.engine import Engine
from asr.engine.profile import measure_working_bytes
from asr.engine.requests import PoolingRequest, Priority, TextTokens
from asr.engine.sizes import MAX_SEQUENCES, MAX_STEP_TOKENS
from tests import toy

SPEECH = toy.Toy(cross=True)
BREAKS, OVERFLOWS = 1001, 1002


class Summer(PoolingFamily):
    """An input's output is the sum of its ids, each times its position plus one."""

    capabilities = TextCapabilities(tasks={"embed": "none"}, max_tokens=2000, vocab_size=2000, hidden_size=1)

    def __init__(self):
        self.steps = []

    @classmethod
    def recognises(cls, checkpoint):
        return False

    def tokenise(self, texts, part):
        return [list(text.encode()) for text in texts]

    def layout(self, pair, instruction):
        return Layout()

    def forward(self, texts):
        self.steps.append(texts.lengths)
        if BREAKS in texts.ids:
            raise RuntimeError("this text breaks the model")
        return torch.where(texts.ids == OVERFLOWS, torch.inf, texts.ids * (texts.positions + 1.0))[:, None]

    def pool(self, task, hidden):
        return [rows.sum(0) for rows in hidden]


@pytest.fixture
def model():
    return Summer()


@pytest.fixture
def engine(model):
    return Engine({SPEECH: SPEECH.kernels, model: SPEECH.kernels}, 10**7)


def add(engine, model, lengths, token=1, **keywords):
    request = PoolingRequest(
        model, "embed", [TextTokens(np.full(n, token), np.zeros(n, int)) for n in lengths], **keywords
    )
    engine.add(request)
    return request


def test_requests_share_bounded_steps_and_take_no_pages(engine, model):
    lengths = [[3, 400, 200, MAX_STEP_TOKENS + 9, 1], [2] * 150, [7]]
    requests = [add(engine, model, each, token) for token, each in enumerate(lengths, start=1)]
    while engine.busy:
        engine.step()
        assert engine.kv_cache.arena.used_bytes == 0
    for token, (request, each) in enumerate(zip(requests, lengths, strict=True), start=1):
        assert np.concatenate(request.future.result()).tolist() == [token * n * (n + 1) / 2 for n in each]
    assert all(len(step) == 1 or (sum(step) <= MAX_STEP_TOKENS and len(step) <= MAX_SEQUENCES) for step in model.steps)
    assert {3, 400, 2} == set(model.steps[0])


@pytest.mark.parametrize(("token", "error"), [(BREAKS, RuntimeError), (OVERFLOWS, ModelError)])
def test_one_failure_ends_one_request(engine, model, token, error):
    bad, good = add(engine, model, [2], token), add(engine, model, [2])
    engine.step()
    assert isinstance(bad.future.exception(0), error) and good.future.result(0)[0] == 3 and not engine.busy


def test_a_cancelled_request_stops_at_the_next_step(engine, model):
    request = add(engine, model, [MAX_STEP_TOKENS] * 9)
    engine.step()
    assert engine.status().running_requests == 1
    request.future.cancel()
    engine.step()
    assert len(model.steps) == 1 and not engine.busy


def test_speech_gets_half_of_the_time_though_its_steps_are_shorter(engine, model, monkeypatch):
    speech = toy.generate(toy.clip(SPEECH, 5), rules=toy.ToyRules(shortest=100), max_tokens=100)
    clock = SimpleNamespace(perf_counter=lambda: 10 * len(model.steps) + speech.sequences[0].computed)
    monkeypatch.setattr("asr.engine.engine.time", clock)
    add(engine, model, [MAX_STEP_TOKENS] * 99)
    for _ in range(20):
        engine.step()  # no time is saved up for the speech that has yet to come
    engine.add(speech)
    for _ in range(66):
        engine.step()
    assert 5 <= len(model.steps) - 20 <= 7


def test_a_large_request_gives_way_to_a_short_clip(engine, model, monkeypatch):
    monkeypatch.setattr("asr.engine.shares.MIN_OWED_SECONDS", 1e9)
    large, speech = add(engine, model, [MAX_STEP_TOKENS] * 3, priority=Priority.LONG), toy.generate(toy.clip(SPEECH, 5))
    engine.step()
    engine.add(speech)
    while not speech.future.done():
        engine.step()
    assert len(model.steps) == 1
    toy.run(engine, [])
    assert len(large.future.result(0)) == 3


def test_the_profile_runs_the_longest_input_and_the_most_inputs(model):
    measure_working_bytes(model, SPEECH.kernels)
    assert model.steps[0] == [2000] and len(model.steps[1]) == MAX_SEQUENCES
