"""Qwen3-ASR against transformers, on a tiny checkpoint with random weights."""

import shutil

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from transformers.models.qwen3_asr.processing_qwen3_asr import LANGUAGE_CODE_TO_NAME

from asr.contract.family import Instruction
from asr.contract.network import AUDIO_ROW
from asr.core.errors import ModelError
from asr.core.languages import parse_language
from asr.kernels.reference import Kernels
from asr.layers.checkpoint import Checkpoint
from asr.layers.weights import Weights
from asr.models.qwen3_asr.family import Qwen3Asr
from tests.models.cohere.test_oracle import replace_text
from tests.models.qwen.tiny import TURN_END
from tests.models.qwen3_asr import checkpoints
from tests.models.qwen3_asr.checkpoints import PROCESSOR, oracle_inputs
from tests.oracles import generate, load, logits, sample

LONG = np.tile(sample("train"), 8)
# Shorter than the least length, a whole number of chunks, part of a chunk, and three sections of attention.
RECORDINGS = [sample("word")[4000:7000], LONG[:32_000], sample("phrase"), LONG[: 17 * 16_000 + 777]]
MAX_TOKENS = 10


@pytest.fixture(scope="module")
def oracle():
    return checkpoints.random_oracle()


@pytest.fixture(scope="module", params=[checkpoints.save_as_makers, checkpoints.save_as_transformers])
def folder(request, oracle, tmp_path_factory):
    return request.param(oracle, tmp_path_factory.mktemp("qwen3-asr"))


@pytest.fixture(scope="module")
def loaded(folder):
    with load(folder, "auto") as it:
        yield it


def prompt_of(inputs):
    return [AUDIO_ROW if token == PROCESSOR.audio_token_id else token for token in inputs["input_ids"][0].tolist()]


@pytest.mark.parametrize("samples", RECORDINGS, ids=len)
def test_features_encoder_output_and_logits_match(oracle, loaded, samples):
    encoder, inputs = loaded.model.encoder, oracle_inputs([samples])
    features, mask = inputs["input_features"], inputs["input_features_mask"]
    assert_close(encoder.features(torch.from_numpy(samples)), features.mT[mask.bool()], atol=2e-4, rtol=0)

    rows = oracle.get_audio_features(features, mask).pooler_output
    assert encoder.rows(len(samples), False) == len(rows)
    assert_close(encoder.encode(torch.from_numpy(samples), False), rows, atol=3e-4, rtol=0)
    assert_close(logits(loaded, samples, prompt_of(inputs)), oracle(**inputs).logits[0], atol=5e-4, rtol=0)


def test_the_sections_of_a_batch_go_back_to_their_clips(loaded):
    encoder, clips = loaded.model.encoder, [(torch.from_numpy(samples), False) for samples in RECORDINGS[::-1]]
    assert_close(encoder.encode_batch(clips), [encoder.encode(*clip) for clip in clips], atol=3e-4, rtol=0)


@pytest.mark.parametrize("beams", [1, 3])
def test_the_tokens_of_a_batch_match(oracle, loaded, beams):
    expected = []
    for inputs in (oracle_inputs([samples]) for samples in RECORDINGS):
        output = oracle.generate(**inputs, num_beams=beams, max_new_tokens=MAX_TOKENS)
        expected.append(tuple(each for each in output[0, inputs["input_ids"].shape[1] :].tolist() if each != TURN_END))
    assert len(set(expected)) > 2, "other audio must give other tokens"
    assert [each.tokens for each in generate(loaded, RECORDINGS, beam_size=beams, max_tokens=MAX_TOKENS)] == expected


def test_the_prompt_matches_in_every_language_and_with_a_context(loaded):
    model, samples = loaded.model, RECORDINGS[0]
    codes = {code: parse_language(code).code for code in LANGUAGE_CODE_TO_NAME}
    assert set(model.capabilities.languages) == set(codes.values())
    for theirs, ours, context in [*((*pair, "") for pair in codes.items()), (None, None, "the Sayso garden")]:
        instruction = Instruction(language=ours, context=tuple(model.tokenise(f" {context}")))
        tokens = model.prompt(instruction, model.encoder.rows(len(samples), False)).tokens
        assert tokens == prompt_of(oracle_inputs([samples], theirs, context))


@pytest.mark.parametrize(
    ("answer", "language"),
    [
        ("language Cantonese<asr_text>你好", "yue"),
        ("language Filipino<asr_text>oo", "tl"),
        ("language None<asr_text>", None),
        ("language German is hard", None),
    ],
)
def test_the_heading_names_the_language_and_is_no_text(loaded, answer, language):
    model, tokens = loaded.model, PROCESSOR.tokenizer.encode(answer)
    assert b"".join(model.all_token_bytes(tokens)).decode() == PROCESSOR.extract_transcription(answer)
    assert len(model.all_token_bytes(tokens)) == len(tokens) and model.written_language(tokens) == language


def test_int8_stays_close_and_is_not_the_default(folder, loaded):
    tokens, clips = prompt_of(oracle_inputs([LONG[:32_000]])), (LONG[:32_000], LONG[20_000:52_000])
    exact, other_audio = (logits(loaded, samples, tokens) for samples in clips)
    with load(folder, "int8") as int8:
        assert int8.kernels.quantised and not loaded.kernels.quantised
        assert (logits(int8, clips[0], tokens) - exact).norm() < 0.2 * (other_audio - exact).norm()


@pytest.mark.parametrize(
    ("files", "old", "new", "message"),
    [
        ("chat_template.*", "<|audio_end|>", "<|audio_end|>Translate", "chat template .* gives .*Translate"),
        ("tokenizer*.json", "<asr_text>", "<other>", "no token <asr_text>"),
        ("config.json", '"audio_config"', '"classify_num": 5000, "audio_config"', "Qwen3-ForcedAligner"),
        ("config.json", '"n_window": 50', '"n_window": 100', "n_window is 100"),
    ],
)
def test_what_cannot_be_followed_is_refused(folder, tmp_path, files, old, new, message):
    for path in shutil.copytree(folder, tmp_path / "changed").glob(files):
        replace_text(path, old, new)
    with pytest.raises(ModelError, match=message):
        Qwen3Asr(Weights(Checkpoint(tmp_path / "changed"), Kernels(), {}), sparse_padding=False)
