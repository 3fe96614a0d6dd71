"""What holds for every family with a Qwen decoder, in each of its layouts."""

import functools
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest
import torch

from asr.contract.family import Instruction
from asr.core.errors import ModelError
from asr.engine.engine import Engine
from asr.engine.profile import cache_spec
from asr.engine.requests import Clip
from asr.loading.load import LoadedModel
from tests import oracles
from tests.models.firered_llm import reference as firered
from tests.models.funasr import reference as funasr
from tests.models.qwen.tiny import TURN_END

PLAIN = Instruction(language=None)
MAX_TOKENS = 18
RECORDINGS = [oracles.sample(name) for name in ("phrase", "numbers", "word", "mandarin")]


class Subject(NamedTuple):
    reference: funasr.Reference | firered.Reference
    folder: Path
    loaded: LoadedModel
    expected: dict  # by beam size, each recording's tokens

    def generate(self, recordings, **settings):
        hypotheses = oracles.generate(self.loaded, recordings, PLAIN, max_tokens=MAX_TOKENS, **settings)
        return [[*each.tokens, *[TURN_END] * each.ended] for each in hypotheses]

    def prompt(self, samples):
        return self.loaded.model.prompt(PLAIN, Clip(self.loaded.model, samples).rows).tokens


@pytest.fixture(scope="module")
def oracle_for(tmp_path_factory):
    """A model's two layouts share one oracle, and its tokens."""

    @functools.cache
    def make(name):
        folder = tmp_path_factory.mktemp(name)
        if name == "firered":
            reference = firered.Reference(folder).redraw(seed=0)
        else:
            reference = funasr.Reference(folder, low_frame_rate=name == "nano", ctc=name == "nano").redraw(seed=1)
        return reference, {beams: [reference.generate(x, beams, MAX_TOKENS) for x in RECORDINGS] for beams in (1, 3)}

    return make


@pytest.fixture(scope="module", params=["nano", "nano-native", "mlt", "firered", "firered-merged"])
def subject(request, oracle_for, tmp_path_factory):
    name, _, layout = request.param.partition("-")
    reference, expected = oracle_for(name)
    folder = getattr(reference, f"save_{layout}")(tmp_path_factory.mktemp(layout)) if layout else reference.save()
    with oracles.load(folder) as loaded:
        yield Subject(reference, folder, loaded, expected)


@torch.no_grad()
def test_logits_match_at_every_position(subject):
    for samples in RECORDINGS:
        expected = subject.reference.model.llm(inputs_embeds=subject.reference.prompt(samples)[None]).logits[0]
        found = oracles.logits(subject.loaded, samples, subject.prompt(samples))
        torch.testing.assert_close(found, expected, atol=2e-3, rtol=0)


def test_the_expected_tokens_are_worth_comparing(subject):
    greedy, beam = subject.expected.values()
    assert len(set(map(tuple, greedy))) > 1, "other audio must change the result"
    assert greedy != beam


@pytest.mark.parametrize("beam_size", [1, 3])
def test_tokens_match_alone_and_in_a_batch(subject, beam_size):
    alone = [subject.generate([samples], beam_size=beam_size)[0] for samples in RECORDINGS]
    assert alone == subject.generate(RECORDINGS, beam_size=beam_size) == subject.expected[beam_size]


@pytest.mark.parametrize("beam_size", [1, 3])
def test_tokens_match_after_preemption(subject, beam_size, monkeypatch):
    """Once every request has begun to generate, the free pages go, so that one can grow only at another's cost."""
    step, schedulers = Engine.step, set()

    def squeezed_step(engine):
        step(engine)
        schedulers.add(scheduler := engine.scheduler)
        generating = all(each.sequences[0].computed and each.uncomputed_tokens == 1 for each in scheduler.running)
        if generating and not (scheduler.preemptions or scheduler.waiting):
            taken = engine.kv_cache.arena.taken
            taken[:] = b"\1" * len(taken)

    monkeypatch.setattr(Engine, "step", squeezed_step)
    assert subject.generate(RECORDINGS, beam_size=beam_size) == subject.expected[beam_size]
    assert schedulers.pop().preemptions


def test_a_prompt_may_be_cut_anywhere_in_its_audio(subject, monkeypatch):
    monkeypatch.setattr("asr.engine.sizes.MAX_STEP_TOKENS", 7)
    with mock.patch.object(subject.loaded.model.decoder, "forward", wraps=subject.loaded.model.decoder.forward) as step:
        assert subject.generate(RECORDINGS, beam_size=3) == subject.expected[3]
    assert max(len(call.args[0]) for call in step.call_args_list) == 7


@pytest.mark.parametrize("samples", [1, 399, 400, 1039, 1040, 1360, 480_000])
def test_clips_of_any_length_have_the_rows_declared(subject, samples):
    encoder = subject.loaded.model.encoder
    with torch.inference_mode():
        output = encoder.encode(torch.linspace(-0.5, 0.5, samples), False)
    assert output.shape == (encoder.rows(samples, False), encoder.hidden_size)
    assert len(output) and output.isfinite().all()


def test_int8_stays_close_and_keeps_out_of_float16(subject):
    samples = RECORDINGS[0]
    prompt = subject.prompt(samples)
    with oracles.load(subject.folder, "int8") as quantised:
        assert cache_spec(quantised.model, quantised.kernels).self_kv.dtype == torch.float32
        assert quantised.model.decoder.tokens.dtype == torch.bfloat16
        found = oracles.logits(quantised, samples, prompt)
    exact = oracles.logits(subject.loaded, samples, prompt)
    assert 0 < (found - exact).norm() / exact.norm() < 0.2


def test_float32_is_the_default(subject):
    with oracles.load(subject.folder, "auto") as loaded:
        assert not loaded.kernels.quantised


def test_logits_that_are_not_finite_fail_the_request(subject, monkeypatch):
    decoder = subject.loaded.model.decoder
    monkeypatch.setattr(decoder, "final_norm", lambda hidden: hidden * torch.inf)
    with pytest.raises(ModelError, match="not finite"):
        subject.generate(RECORDINGS[:1])


def test_suppressed_tokens_are_never_generated(subject):
    first = subject.expected[1][0][0]
    assert first not in subject.generate(RECORDINGS[:1], beam_size=1, suppress=(-1, first))[0]
