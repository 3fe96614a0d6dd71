"""Cohere against transformers, on a tiny checkpoint with random weights."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.testing import assert_close
from transformers.core_model_loading import revert_weight_conversion

from asr.contract.family import Instruction
from asr.core.errors import ModelError
from tests.models.cohere import checkpoints
from tests.models.cohere.checkpoints import END, PROCESSOR, oracle_inputs
from tests.oracles import generate, load, logits, parameters_read, sample, total

# From the shortest clip that the oracle takes to one of several pages, with lengths on and off a row's edge.
RECORDINGS = [
    sample("phrase"),
    sample("word")[: 8 * 1280],
    np.concatenate([sample("mandarin"), sample("hello"), sample("train")]),
    sample("garden")[20_000:21_441],
]
MANY = [*RECORDINGS, *(sample("train")[9000 * index :][: 2000 * index] for index in range(1, 7))]
MAX_TOKENS = 16


@pytest.fixture(scope="module")
def oracle():
    return checkpoints.random_oracle().requires_grad_(False)


@pytest.fixture(scope="module")
def published(oracle, tmp_path_factory):
    return checkpoints.save_as_published(oracle, tmp_path_factory.mktemp("published"))


@pytest.fixture(scope="module", params=["published", "transformers"])
def loaded(request, oracle, published, tmp_path_factory):
    is_published = request.param == "published"
    with load(
        published if is_published else checkpoints.save_as_transformers(oracle, tmp_path_factory.mktemp("own"))
    ) as it:
        yield it


def test_features_encoder_output_and_logits_match(oracle, loaded):
    encoder, tokens = loaded.model.encoder, list(range(20, 300, 7))
    for samples in RECORDINGS:
        inputs = oracle_inputs([samples]) | {"decoder_input_ids": torch.tensor([tokens])}
        features = inputs["input_features"][inputs["attention_mask"]]
        assert_close(encoder.features(torch.from_numpy(samples)), features, atol=2e-4, rtol=0)

        encoded = oracle.model.encoder(inputs["input_features"], inputs["attention_mask"])
        rows = oracle.model.decoder.proj(encoded.last_hidden_state[encoded.attention_mask.bool()])
        assert encoder.rows(len(samples), False) == len(rows)
        assert_close(encoder.encode(torch.from_numpy(samples), False), rows, atol=2e-4, rtol=0)
        assert_close(logits(loaded, samples, tokens), oracle(**inputs).logits[0], atol=2e-4, rtol=0)


@pytest.mark.parametrize(("beams", "length_penalty"), [(1, None), (4, None), (3, 0.3)])
def test_tokens_match_alone_and_in_a_batch(oracle, loaded, beams, length_penalty):
    search = {"num_beams": beams, "length_penalty": length_penalty or 1.0, "max_new_tokens": MAX_TOKENS}
    rows = oracle.generate(**oracle_inputs(MANY), **search)[:, 10:].tolist()
    expected = [tuple(row[: [*row, END].index(END)]) for row in rows]
    assert len(set(expected)) > 4, "other audio must give other tokens"
    assert any(0 < len(tokens) < MAX_TOKENS for tokens in expected), "some search must end by itself"

    settings = {"beam_size": beams, "length_penalty": length_penalty, "max_tokens": MAX_TOKENS}
    assert [each.tokens for each in generate(loaded, MANY, **settings)] == expected
    assert [generate(loaded, [samples], **settings)[0].tokens for samples in MANY] == expected


def test_the_prompt_matches_in_every_language(loaded):
    assert set(loaded.model.capabilities.languages) == checkpoints.LANGUAGES
    for language in checkpoints.LANGUAGES:
        for punctuation in (True, False):
            prompt = loaded.model.prompt(Instruction(language=language, punctuation=punctuation), audio_rows=1)
            assert prompt.tokens == PROCESSOR.get_decoder_prompt_ids(language, punctuation)


def test_text_matches_and_control_tokens_are_not_text(loaded):
    model, text = loaded.model, "the señor said <|en|> 你好北京"
    tokens = model.tokenise(text)
    assert b"".join(map(model.token_bytes, tokens)).decode() == f" {text}"
    with_controls = [*range(len(checkpoints.CONTROLS)), *tokens]
    assert b"".join(map(model.token_bytes, with_controls)).decode().strip() == PROCESSOR.decode(
        with_controls, skip_special_tokens=True
    )


@pytest.mark.parametrize("samples", [np.zeros(0), sample("word")[4000:4319], np.zeros(16_000)], ids=len)
def test_clips_that_are_too_short_or_silent_give_finite_logits(loaded, samples):
    assert logits(loaded, samples, [4]).isfinite().all()


def test_int8_stays_close_and_is_not_the_default(published):
    tokens = list(range(20, 300, 7))
    with load(published, "auto") as default, load(published, "int8") as int8:
        assert int8.kernels.quantised and not default.kernels.quantised
        exact, other_audio = (logits(default, samples, tokens) for samples in RECORDINGS[:2])
        assert (logits(int8, RECORDINGS[0], tokens) - exact).norm() < 0.2 * (other_audio - exact).norm()


def test_the_published_size_has_the_published_number_of_parameters(published, tmp_path):
    with torch.device("meta"):
        oracle = checkpoints.make_oracle()
    torch.save(revert_weight_conversion(oracle, oracle.state_dict()), tmp_path / "pytorch_model.bin")
    (tmp_path / "config.json").write_text(json.dumps(checkpoints.published_config(oracle.config)))
    shutil.copy(published / "tokenizer.json", tmp_path)
    sizes = {name: size for name, size in parameters_read(tmp_path).items() if ".running_" not in name}
    assert (total(sizes), total(sizes, "encoder.")) == (2_065_647_872, 1_895_339_264)


def change_tensor(folder, tensor):
    tensors = load_file(folder / "model.safetensors")
    del tensors["encoder.layers.1.self_attn.pos_bias_v"]
    tensors |= {} if tensor is None else {"encoder.layers.1.self_attn.pos_bias_v": tensor}
    save_file(tensors, folder / "model.safetensors")


def replace_text(path, old, new):
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: change_tensor(folder, None), "no tensor encoder.layers.1.self_attn.pos_bias_v"),
        (lambda folder: change_tensor(folder, torch.zeros(3)), r"pos_bias_v .* shape \(3,\), where \(4, 12\)"),
        (lambda folder: replace_text(folder / "config.json", '"cohere_asr"', '"cohere_asr_v9"'), "'cohere_asr_v9'"),
        (lambda folder: replace_text(folder / "config.json", "relu", "gelu"), "hidden_act 'gelu'"),
        (lambda folder: replace_text(folder / "tokenizer.json", "noitn", "other"), r"no token <\|noitn\|>"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "tokenizer.json"),
    ],
)
def test_what_is_wrong_with_a_checkpoint_is_named(published, tmp_path, damage, message):
    damage(folder := shutil.copytree(published, tmp_path / "damaged"))
    with pytest.raises(ModelError, match=message), load(folder):
        pass
