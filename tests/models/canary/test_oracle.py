"""Canary against transformers, on a tiny checkpoint with random weights."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

from asr.contract.family import Instruction
from asr.core.errors import ModelError
from tests.models.canary import checkpoints
from tests.models.canary.checkpoints import END, PAIRS, PROCESSOR, prompt_of
from tests.oracles import generate, load, logits, sample

RECORDINGS = [sample("phrase"), sample("word")[: 8 * 1280], np.concatenate([sample("mandarin"), sample("hello")])]
MANY = [*RECORDINGS[:2], *(sample("train")[9000 * index :][: 2000 * index] for index in range(1, 7))]
MAX_TOKENS = 12


@pytest.fixture(scope="module")
def oracle():
    return checkpoints.random_oracle()


@pytest.fixture(scope="module")
def folder(oracle, tmp_path_factory):
    return checkpoints.save(oracle, tmp_path_factory.mktemp("canary"))


@pytest.fixture(scope="module")
def loaded(folder):
    with load(folder) as it:
        yield it


def test_features_encoder_output_and_logits_match(oracle, loaded):
    encoder, tokens = loaded.model.encoder, list(range(4, 90, 3))
    for samples in RECORDINGS:
        heard = PROCESSOR(samples, sampling_rate=16_000)
        features, waveform = heard["input_features"][heard["attention_mask"].bool()], torch.from_numpy(samples)
        assert_close(encoder.features(waveform), features, atol=2e-4, rtol=0)

        encoded = oracle.model.encoder(**heard)
        rows = encoded.last_hidden_state[encoded.attention_mask.bool()]
        assert_close(encoder.encode(waveform, False), rows, atol=2e-4, rtol=0)
        expected = oracle(encoder_outputs=encoded, decoder_input_ids=torch.tensor([tokens])).logits[0]
        assert_close(logits(loaded, samples, tokens), expected, atol=2e-4, rtol=0)


@pytest.mark.parametrize(("beams", "to_language"), [(1, None), (1, "de"), (4, "fr")])
def test_tokens_match(oracle, loaded, beams, to_language):
    instruction = Instruction(language="en", to_language=to_language)
    prompt = prompt_of(PROCESSOR, instruction)
    inputs = {**PROCESSOR(MANY, sampling_rate=16_000), "decoder_input_ids": torch.tensor([prompt] * len(MANY))}
    rows = oracle.generate(**inputs, decoder_start_token_id=prompt[0], num_beams=beams, max_new_tokens=MAX_TOKENS)
    written = rows[:, len(prompt) :].tolist()
    expected = [tuple(row[: [*row, END].index(END)]) for row in written]
    assert len(set(expected)) > 3, "other audio must give other tokens"
    assert any(0 < len(tokens) < MAX_TOKENS for tokens in expected), "some search must end by itself"

    found = generate(loaded, MANY, instruction, beam_size=beams, max_tokens=MAX_TOKENS)
    assert [each.tokens for each in found] == expected


def test_the_prompt_matches_for_every_pair_of_languages(loaded):
    for language, to_language in PAIRS:
        instruction = Instruction(language=language, to_language=to_language)
        assert loaded.model.prompt(instruction, audio_rows=1).tokens == prompt_of(PROCESSOR, instruction)


def test_it_translates_between_english_and_each_other_language_and_no_other_pair(loaded):
    can, codes = loaded.model.capabilities, [*checkpoints.LANGUAGES, "ja"]
    assert sorted(can.languages) == checkpoints.LANGUAGES
    found = {(one, other) for one in codes for other in codes if one != other and can.can_translate(one, other)}
    assert found == {(language, target) for language, target in PAIRS if target}


def test_int8_is_the_default_and_stays_close(folder, loaded):
    tokens = list(range(4, 90, 3))
    exact, other_audio = (logits(loaded, samples, tokens) for samples in RECORDINGS[:2])
    with load(folder, "auto") as default:
        assert default.kernels.quantised
        assert (logits(default, RECORDINGS[0], tokens) - exact).norm() < 0.2 * (other_audio - exact).norm()


def without_embeddings(folder):
    tensors = load_file(folder / "model.safetensors")
    save_file(
        {name: each for name, each in tensors.items() if "embed_tokens" not in name}, folder / "model.safetensors"
    )


def with_another_activation(folder):
    config = json.loads((folder / "config.json").read_bytes())
    config["decoder_config"]["hidden_act"] = "gelu"
    (folder / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize(("damage", "message"), [(without_embeddings, "embed"), (with_another_activation, "gelu")])
def test_what_is_wrong_with_a_checkpoint_is_named(folder, tmp_path, damage, message):
    damage(damaged := shutil.copytree(folder, tmp_path / "damaged"))
    with pytest.raises(ModelError, match=message), load(damaged):
        pass
