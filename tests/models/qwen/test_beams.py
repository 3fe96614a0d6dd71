"""Beam search against that of transformers, on a language model with so few tokens that beams keep ending."""

import pytest
import torch
from transformers import Qwen2ForCausalLM

from asr.kernels.reference import Kernels
from asr.models.rules import PlainRules, TransformersBeams
from asr.sampling.params import SamplingParams
from asr.sampling.sampler import Sampler
from asr.sampling.search import Search
from tests.models.qwen.tiny import second_config
from tests.oracles import redraw

VOCABULARY, END, MAX_TOKENS = 12, 11, 7


@pytest.fixture(scope="module")
def oracle():
    config = second_config(vocab_size=VOCABULARY, num_hidden_layers=1, pad_token_id=None, eos_token_id=END)
    model = redraw(Qwen2ForCausalLM(config), seed=0)
    model.lm_head.bias = torch.nn.Parameter(torch.eye(VOCABULARY)[END] * 1.5)
    return model


@torch.no_grad()
def search(oracle, prompt, **settings):
    rules, policy = PlainRules(END, END, ()), TransformersBeams(length_penalty=1.0)
    search = Search.start(SamplingParams(rules=rules, beam_policy=policy, max_tokens=MAX_TOKENS, **settings))
    while search.live:
        logits = oracle(torch.tensor([[*prompt, *each.tokens] for each in search.live])).logits
        Sampler(len(logits), VOCABULARY, Kernels()).step(logits[:, -1], [search])
    return search


@pytest.mark.parametrize("beam_size", [2, 4])
@pytest.mark.parametrize("length_penalty", [-0.5, 0.0, 1.0, 2.0])
def test_the_same_beam_wins(oracle, beam_size, length_penalty):
    prompts = torch.randint(END, (16, 3), generator=torch.Generator().manual_seed(0))
    settings = {"num_beams": beam_size, "length_penalty": length_penalty, "max_new_tokens": MAX_TOKENS}
    outputs = oracle.generate(prompts, pad_token_id=END, **settings)[:, 3:].tolist()
    found = [search(oracle, each, beam_size=beam_size, length_penalty=length_penalty).best() for each in prompts]
    assert [list(each.tokens) for each in found] == [[token for token in each if token != END] for each in outputs]
    assert any(each.ended for each in found)


def test_patience_waits_for_more_endings(oracle):
    def endings(patience):
        searches = (search(oracle, [token], beam_size=4, patience=patience, length_penalty=0.0) for token in range(END))
        return sum(each.ended for one in searches for each in one.finished)

    assert endings(0.25) < endings(0.5)
