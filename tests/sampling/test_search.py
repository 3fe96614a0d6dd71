from collections import Counter

import pytest
import torch

from asr.engine.engine import Engine
from asr.sampling.params import SamplingParams
from asr.sampling.sampler import Sampler
from asr.sampling.search import Search, filtered_weights, loop_start
from asr.sampling.transfers import read_tokens
from tests import toy

MODEL = toy.Toy(cross=True)
PENALTIES = {"repetition_penalty": 1.7, "presence_penalty": 0.4, "frequency_penalty": 0.6}


def params(**settings):
    return SamplingParams(
        **{"rules": toy.ToyRules(shortest=30), "beam_policy": MODEL.beam_policy, "max_tokens": 25} | settings
    )


def slow_beam_search(clip, beams, steps, repetition_penalty=1.0, presence_penalty=0.0, frequency_penalty=0.0):
    """Every token of every beam, one at a time. No beam may end."""
    live = [(0.0, ())]
    for _ in range(steps):
        candidates = []
        for score, tokens in live:
            logits = toy.plain_logits(clip, tokens)
            for token, count in Counter(token for token in tokens if token < toy.TEXT_TOKENS).items():
                scale = 1 / repetition_penalty if logits[token] > 0 else repetition_penalty
                logits[token] = logits[token] * scale - presence_penalty - frequency_penalty * count
            logprobs = logits[: toy.END].log_softmax(0).tolist()
            candidates += [(score + logprob, (*tokens, token)) for token, logprob in enumerate(logprobs)]
        live = sorted(candidates, reverse=True)[:beams]
    return live[0][1]


@pytest.mark.parametrize("seed", range(3))
def test_penalised_beams_equal_a_slow_search_and_leave_their_batch_mates_alone(seed):
    clip, cases = toy.clip(MODEL, 30, seed), [(4, PENALTIES), (4, {}), (1, {}), (1, PENALTIES)]
    requests = [
        toy.generate(clip, rules=toy.ToyRules(shortest=30), beam_size=beams, **penalties) for beams, penalties in cases
    ]
    results = toy.run(Engine({MODEL: MODEL.kernels}, 10**7), requests)
    assert results == [slow_beam_search(clip, beams, 24, **penalties) for beams, penalties in cases]
    assert results[0] != results[1]


def test_the_counts_equal_a_replay_at_every_step():
    sampler, generator = Sampler(12, toy.VOCABULARY, MODEL.kernels), torch.Generator().manual_seed(0)
    sampler.penalties.counts.zero_()
    plans = [
        params(beam_size=4, **PENALTIES),
        params(beam_size=3),
        params(),
        params(temperature=1, best_of=3, **PENALTIES),
    ]
    searches, reordered = [Search.start(each) for each in plans], False
    for step in range(24):
        if step == 12:  # as on preemption, with somebody else's counts left in the rows
            sampler.penalties.counts[sampler.penalties.slots[searches[0]]] = 99
            sampler.penalties.release(searches[0])
        logits = torch.randn(sum(len(search.live) for search in searches), toy.VOCABULARY, generator=generator)
        assert sampler.step(logits, searches) == []
        replay = torch.zeros_like(sampler.penalties.counts)
        for search in (searches[0], searches[3]):
            for slot, hypothesis in zip(sampler.penalties.slots[search], search.live, strict=True):
                for token in hypothesis.tokens:
                    replay[slot, token] += token < toy.TEXT_TOKENS
        assert torch.equal(sampler.penalties.counts, replay)
        reordered |= step > 0 and searches[0].parents != [0, 1, 2, 3]
    assert reordered and set(sampler.penalties.slots) == {searches[0], searches[3]}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0.2, 1, 0.6, 0.2]),
        ({"temperature": 0.5}, [0.04, 1, 0.36, 0.04]),
        ({"top_k": 2}, [0, 1, 0.6, 0]),
        ({"top_p": 0.45}, [0, 1, 0, 0]),
        ({"top_p": 0.55}, [0, 1, 0.6, 0]),
        ({"min_p": 0.5}, [0, 1, 0.6, 0]),
    ],
)
def test_sampling_filters(settings, expected):
    logprobs = torch.tensor([[0.1, 0.5, 0.3, 0.1]]).log()
    assert filtered_weights(logprobs, params(**{"temperature": 1} | settings))[0].tolist() == pytest.approx(
        expected, abs=1e-6
    )


def test_draws_follow_the_probabilities():
    search = Search.start(params(temperature=1, best_of=4000, seed=0))
    search.advance(*read_tokens([search.draw(torch.tensor([[0.0, 0.7, 0.0, 0.3]]).log())]))
    drawn = Counter(hypothesis.tokens[0] for hypothesis in search.live)
    assert set(drawn) == {1, 3} and drawn[1] / 4000 == pytest.approx(0.7, abs=0.03)


@pytest.mark.parametrize(
    ("tokens", "start"),
    [
        ([9, 8] + [1, 2] * 20, 4),
        ([1] * 39, None),
        ([1] * 40, 1),
        (list(range(15)) * 3, None),
        (list(range(15)) * 4, 15),
    ],
)
def test_loops(tokens, start):
    assert loop_start(tokens) == start


def test_a_loop_is_stopped_early():
    sampler, search = Sampler(1, toy.VOCABULARY, MODEL.kernels), Search.start(params(max_tokens=200, stop_loops=True))
    while search.live:
        sampler.step(torch.eye(toy.VOCABULARY)[None, len(search.live[0].tokens) % 3].clone(), [search])
    assert len(search.best().tokens) == 40 and not search.best().ended
