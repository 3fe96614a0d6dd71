"""Cohere 2 against transformers, on a tiny checkpoint with random weights."""

import shutil

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from transformers.core_model_loading import revert_weight_conversion
from transformers.models.cohere_asr_v2.processing_cohere_asr_v2 import LANGUAGES

from asr.contract.family import Instruction
from asr.core.errors import ModelError
from tests.models.cohere.test_oracle import MANY, RECORDINGS, replace_text
from tests.models.cohere2 import checkpoints
from tests.models.cohere2.checkpoints import END, PROCESSOR, oracle_inputs
from tests.oracles import generate, load, logits, parameters_read, sample, total

TOKENS = list(range(20, 300, 7))
MAX_TOKENS = 12


@pytest.fixture(scope="module")
def oracle():
    return checkpoints.random_oracle()


@pytest.fixture(scope="module")
def folder(oracle, tmp_path_factory):
    return checkpoints.save(oracle, tmp_path_factory.mktemp("cohere2"))


@pytest.fixture(scope="module")
def loaded(folder):
    with load(folder, "auto") as it:
        yield it


@pytest.mark.parametrize("samples", RECORDINGS, ids=len)
def test_features_encoder_output_and_logits_match(oracle, loaded, samples):
    encoder, inputs = loaded.model.encoder, oracle_inputs([samples]) | {"decoder_input_ids": torch.tensor([TOKENS])}
    features, mask = inputs["input_features"], inputs["attention_mask"]
    assert_close(encoder.features(torch.from_numpy(samples)), features[mask.bool()], atol=2e-4, rtol=0)

    encoded = oracle.model.encoder(features, mask)
    rows = oracle.model.multi_modal_projector(encoded.last_hidden_state[encoded.attention_mask.bool()])
    assert encoder.rows(len(samples), False) == len(rows)
    assert_close(encoder.encode(torch.from_numpy(samples), False), rows, atol=3e-4, rtol=0)
    assert_close(logits(loaded, samples, TOKENS), oracle(**inputs).logits[0], atol=3e-4, rtol=0)


@pytest.mark.parametrize("beams", [1, 3])
def test_tokens_match_alone_and_in_a_batch(oracle, loaded, beams):
    inputs = oracle_inputs(MANY)
    rows = oracle.generate(**inputs, num_beams=beams, max_new_tokens=MAX_TOKENS)
    expected = [
        tuple(row[: [*row, END].index(END)]) for row in rows[:, inputs["decoder_input_ids"].shape[1] :].tolist()
    ]
    assert len(set(expected)) > 4, "other audio must give other tokens"

    settings = {"beam_size": beams, "max_tokens": MAX_TOKENS}
    assert [each.tokens for each in generate(loaded, MANY, **settings)] == expected
    assert generate(loaded, MANY[:1], **settings)[0].tokens == expected[0]


def test_the_prompt_is_the_templates_in_every_language(loaded):
    languages = loaded.model.capabilities.languages
    assert set(languages) == LANGUAGES
    expected = oracle_inputs([sample("word")] * len(languages), list(languages))["decoder_input_ids"].tolist()
    assert [loaded.model.prompt(Instruction(language=each), audio_rows=1).tokens for each in languages] == expected


@pytest.mark.parametrize("samples", [np.zeros(0), np.zeros(16_000)], ids=len)
def test_clips_that_are_empty_or_silent_give_finite_logits(loaded, samples):
    assert logits(loaded, samples, [4]).isfinite().all()


def test_int8_stays_close_and_is_not_the_default(folder, loaded):
    exact, other_audio = (logits(loaded, samples, TOKENS) for samples in RECORDINGS[:2])
    with load(folder, "int8") as int8:
        assert int8.kernels.quantised and not loaded.kernels.quantised
        assert (logits(int8, RECORDINGS[0], TOKENS) - exact).norm() < 0.2 * (other_audio - exact).norm()


def test_at_the_default_size_all_but_the_alignment_heads_is_read(tmp_path):
    with torch.device("meta"):
        oracle = checkpoints.make_oracle()
    torch.save(revert_weight_conversion(oracle, oracle.state_dict()), tmp_path / "pytorch_model.bin")
    PROCESSOR.save_pretrained(tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "cohere_asr_v2"}')
    sizes = {name: size for name, size in parameters_read(tmp_path).items() if ".running_" not in name}
    assert total(sizes) == oracle.model.num_parameters()


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("chat_template.jinja", "<|pnc|>", "Write it down.", "gives '.*Write it down.', where Sayso needs control"),
        ("chat_template.jinja", "part.language", "'en'", r"with <\|ar\|> among them"),
        ("chat_template.jinja", "<|pnc|>", "<|other|>", r"no token <\|other\|>"),
        ("chat_template.jinja", "!=", "==", "cannot follow the chat template .*: not verbatim"),
        ("chat_template.jinja", "endfor", "end", "cannot follow the chat template"),
        ("config.json", '"default"', '"yarn"', "rope_type is 'yarn'"),
        ("config.json", '"rope_theta"', '"partial_rotary_factor": 0.5, "rope_theta"', "partial_rotary_factor is 0.5"),
        ("config.json", '"attention_bias": false', '"attention_bias": true', "attention_bias is True"),
    ],
)
def test_what_cannot_be_followed_is_refused(folder, tmp_path, file, old, new, message):
    replace_text(shutil.copytree(folder, tmp_path / "changed") / file, old, new)
    with pytest.raises(ModelError, match=message):
        parameters_read(tmp_path / "changed")


def test_the_prompt_is_not_guessed_without_a_template(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "bare", ignore=shutil.ignore_patterns("*.jinja"))
    with pytest.raises(ModelError, match=r"has no chat_template\.jinja"):
        parameters_read(tmp_path / "bare")
