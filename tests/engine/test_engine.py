import random
from concurrent.futures import CancelledError

import pytest
import torch

from asr.core.errors import MemoryBudgetError, ModelError
from asr.engine.engine import Engine, EngineThread
from asr.engine.memory import SLAB_BYTES
from asr.engine.profile import measure_working_bytes
from asr.engine.requests import EncoderOutputRequest, Priority, ScoreRequest
from asr.engine.sizes import MAX_SEQUENCES, MAX_STEP_TOKENS
from asr.kernels.masks import apply_masks
from tests import toy

SPLICED, CROSS = toy.Toy(), toy.Toy(cross=True)
SEARCHES = [
    {},
    {"beam_size": 3},
    {"beam_size": 3, "repetition_penalty": 1.5, "frequency_penalty": 0.5},
    {"presence_penalty": 1.0},
    {"temperature": 1.0, "best_of": 2, "seed": 7, "top_p": 0.9},
]


def engine(slabs=2000, **keywords):
    return Engine({model: model.kernels for model in (SPLICED, CROSS)}, slabs * SLAB_BYTES, **keywords)


def plain_greedy(clip):
    tokens = ()
    while len(tokens) < 24:
        logits = toy.plain_logits(clip, tokens)[None]
        apply_masks(logits, [toy.ToyRules().mask(tokens)])
        if logits.argmax() == toy.END:
            break
        tokens += (int(logits.argmax()),)
    return tokens


@pytest.mark.parametrize("model", [SPLICED, CROSS], ids=["spliced", "cross"])
def test_a_batch_of_any_lengths_equals_the_plain_loop(model):
    clips = [toy.clip(model, rows, seed=rows) for rows in (1, 15, 130, MAX_STEP_TOKENS + 60)]
    results = toy.run(engine(), [toy.generate(clip) for clip in clips])
    assert results == [plain_greedy(clip) for clip in clips]
    assert len(set(results)) == len(clips)


def test_scores_and_encoder_outputs():
    clip, under_test = toy.clip(CROSS, 140), engine()
    score, encode = (
        ScoreRequest(clip, [toy.START, toy.START, 3, 4], logits_at=[2], heads=[(1, 0)]),
        EncoderOutputRequest(clip),
    )
    for request in (encode, score):
        under_test.add(request)
    while under_test.busy:
        under_test.step()
    torch.testing.assert_close(score.future.result().logits[0], toy.plain_logits(clip, [3]), atol=1e-4, rtol=0)
    assert score.future.result().attention.shape == (1, 4, 140)
    assert encode.future.result().flatten().tolist() == clip.samples.tolist()
    assert under_test.status().encoder_runs == 1


def test_every_search_is_the_same_alone_in_a_mixed_batch_and_after_preemption():
    def requests():
        cases = [(model, settings) for model in (SPLICED, CROSS) for settings in SEARCHES]
        rules = toy.ToyRules(shortest=40)
        return [
            toy.generate(toy.clip(model, 20 + seed, seed), rules=rules, max_tokens=50, **settings)
            for seed, (model, settings) in enumerate(cases)
        ]

    alone = [toy.run(engine(), [request])[0] for request in requests()]
    tight = engine(slabs=24)
    assert toy.run(engine(), requests()) == toy.run(tight, requests()) == alone
    assert tight.status().preemptions > 0


@pytest.mark.parametrize("seed", range(25))
def test_random_arrivals_and_cancels_leave_every_page_free(seed):
    chance = random.Random(seed)
    under_test, requests = engine(slabs=chance.randint(8, 80), encoder_cache_bytes=0), []
    for _ in range(2000):
        if len(requests) < 14 and chance.random() < 0.4:
            model, priority = chance.choice([SPLICED, CROSS]), chance.choice(list(Priority))
            clip = toy.clip(model, chance.choice([3, 40, 150]), chance.randrange(3), priority=priority)
            clip = chance.choice([clip, clip, *(each.clip for each in requests[-1:])])
            requests.append(toy.generate(clip, **chance.choice(SEARCHES)))
            under_test.add(requests[-1])
        if requests and chance.random() < 0.05:
            chance.choice(requests).future.cancel()
        if requests and chance.random() < 0.05:
            under_test.release(chance.choice(requests).clip)
        under_test.step()
        if len(requests) == 14 and not under_test.busy:
            break
    for request in requests:
        assert request.future.done()
        assert request.future.cancelled() or isinstance(request.future.exception(), MemoryBudgetError | None)
        under_test.release(request.clip)
    assert under_test.kv_cache.arena.used_bytes == 0 and not under_test.kv_cache.entries
    assert not any(runner.sampler.penalties.slots for runner in under_test.runners.values())


def test_more_sequences_than_fit_a_step_wait_their_turn():
    clip = toy.clip(CROSS, 5)
    requests = [
        toy.generate(clip, beam_size=16, presence_penalty=1, max_tokens=5) for _ in range(MAX_SEQUENCES // 16 + 2)
    ]
    assert len(set(toy.run(engine(), requests))) == 1


def test_a_request_that_can_never_fit_fails_alone():
    large, small = toy.generate(toy.clip(CROSS, 700)), toy.generate(toy.clip(CROSS, 5))
    with pytest.raises(MemoryBudgetError, match="no room"):
        toy.run(engine(slabs=12), [large, small])
    assert small.future.result().hypothesis.tokens == plain_greedy(small.clip)


@pytest.mark.parametrize(("first_sample", "error"), [(1000, RuntimeError), (float("nan"), ModelError)])
def test_one_failure_ends_one_request(first_sample, error):
    good, bad = toy.generate(toy.clip(SPLICED, 9)), toy.generate(toy.clip(SPLICED, 9, seed=1))
    bad.clip.samples[0] = first_sample
    with pytest.raises(error):
        toy.run(engine(), [good, bad])
    assert good.future.result().hypothesis.tokens == plain_greedy(good.clip)


def test_the_encoder_cache_forgets_the_least_recently_used():
    under_test = engine(encoder_cache_bytes=2 * SLAB_BYTES)  # two outputs
    runs = []
    for seed in (0, 1, 0, 2, 0, 1):
        clip = toy.clip(CROSS, 50, seed)
        toy.run(under_test, [toy.generate(clip, max_tokens=2)])
        under_test.release(clip)
        runs.append(under_test.status().encoder_runs)
    assert runs == [1, 2, 2, 3, 3, 4]


@pytest.mark.parametrize("model", [SPLICED, CROSS], ids=["spliced", "cross"])
def test_two_clips_with_16_beams_both_finish_where_either_fits_alone(model):
    def requests():
        settings = {"beam_size": 16, "rules": toy.ToyRules(shortest=70), "max_tokens": 70}
        return [toy.generate(toy.clip(model, 100, seed), **settings) for seed in range(2)]

    alone, peak_bytes = [], 0
    for request in requests():
        roomy = engine()
        roomy.add(request)
        while roomy.busy:
            roomy.step()
            peak_bytes = max(peak_bytes, roomy.kv_cache.arena.taken.rfind(1) * SLAB_BYTES)
        alone.append(request.future.result().hypothesis.tokens)
    slabs = peak_bytes // SLAB_BYTES + 1
    assert slabs < 16 * 70 / 16, "beams that shared no page would not fit"
    tight = engine(slabs)
    assert toy.run(tight, requests()) == alone and tight.status().preemptions > 0


def test_the_thread_serves_cancels_and_stops():
    thread = EngineThread(engine)
    clip, endless = toy.clip(CROSS, 5), {"rules": toy.ToyRules(shortest=700), "max_tokens": 700}
    cancelled = thread.submit(toy.generate(clip, **endless))
    cancelled.cancel()
    assert thread.submit(toy.generate(clip)).result(60).hypothesis.tokens == plain_greedy(clip)
    with pytest.raises(CancelledError):
        cancelled.result()
    unfinished = thread.submit(toy.generate(clip, **endless))
    thread.close()
    assert isinstance(unfinished.exception(), ModelError) and not thread.status().alive
    with pytest.raises(ModelError, match="stopped"):
        thread.submit(toy.generate(clip))


def test_the_profile_sees_what_the_encoder_allocates(monkeypatch):
    model, kept = toy.Toy(), []
    encode = model.encoder.encode_layerwise
    monkeypatch.setattr(
        model.encoder, "encode_layerwise", lambda *clip: kept.append(torch.ones(25 * 10**6)) or encode(*clip)
    )
    assert 95e6 < measure_working_bytes(model, model.kernels) < 200e6
