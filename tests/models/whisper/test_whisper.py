"""Whisper tiny with real weights, against transformers and openai-whisper."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

import asr
from asr.engine.engine import Engine
from asr.engine.profile import cache_spec
from asr.loading.hub import find_model
from asr.loading.load import load_model
from tests import oracles, toy
from tests.models.whisper.references import TransformersOracle, features, request, word_time_errors
from tests.pipeline.expectations import assert_text, words_of
from tests.recordings import MANIFEST, speech, text

ENGLISH = [name for name, row in MANIFEST.items() if row["language"] == "en"]
FULL_WINDOW = speech("garden", "train", "kitchen", "science")[:480_000]


def loaded_tiny(**settings):
    loaded = load_model(find_model("tiny"), asr.Settings(**settings))
    yield loaded
    loaded.kernels.close()


@pytest.fixture(scope="module")
def exact():
    yield from loaded_tiny(exact=True)


@pytest.fixture(scope="module")
def tuned():
    yield from loaded_tiny()


@pytest.fixture(scope="module")
def oracle():
    return TransformersOracle(find_model("tiny"))


@pytest.fixture(scope="module")
def openai_oracle(oracle):
    from tests.models.whisper.openai_oracle import OpenAiOracle

    return OpenAiOracle(oracle.transformers)


def test_features_equal_transformers(exact):
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(find_model("tiny"))
    [expected] = extractor(speech("garden"), sampling_rate=16_000, return_tensors="pt").input_features
    torch.testing.assert_close(features(exact.model, speech("garden")), expected, atol=1e-3, rtol=0)


def test_greedy_tokens_equal_transformers(exact, oracle):
    cases = [(speech(name), index % 3 != 0, row["language"]) for index, (name, row) in enumerate(MANIFEST.items())]
    cases.append((FULL_WINDOW, True, "en"))
    results = oracles.run(exact, [request(exact.model, *case) for case in cases], page_bytes=10**9)
    for (samples, timestamps, language), result in zip(cases, results, strict=True):
        assert result.hypothesis.tokens == oracle.greedy(features(exact.model, samples), timestamps, language)


@pytest.mark.system
@pytest.mark.parametrize(
    ("name", "settings"),
    [("numbers", {}), ("spanish-family", {}), ("hello", {"patience": 2.0, "length_penalty": 0.5})],
)
def test_beam_search_equals_openai_whisper(exact, openai_oracle, name, settings):
    [result] = oracles.run(exact, [request(exact.model, speech(name), beam_size=5, **settings)])
    expected = openai_oracle.search(features(exact.model, speech(name)), beam_size=5, **settings)
    assert list(result.hypothesis.tokens) == expected.tokens
    assert result.hypothesis.score / (len(expected.tokens) + 1) == pytest.approx(expected.avg_logprob, abs=1e-3)
    assert result.no_speech_probability == pytest.approx(expected.no_speech_prob, abs=1e-3)


@pytest.mark.system
@pytest.mark.parametrize(("settings", "share"), [({"exact": True}, 0.95), ({}, 0.9)], ids=["exact", "default"])
def test_word_times_agree_with_openai_whisper(exact, openai_oracle, settings, share, monkeypatch):
    """Before they are fitted to the sound, which takes away the bias that both have."""
    monkeypatch.setattr("asr.pipeline.segments.refine", lambda window, texts, times, is_by_attention: times)
    errors = []
    with asr.Transcriber("tiny", **settings) as transcriber:
        for samples in map(speech, ENGLISH[:4]):
            transcript = transcriber.transcribe(samples, language="en", word_timestamps=True)
            tokens = [token for segment in transcript.segments for token in segment.tokens]
            errors += word_time_errors(
                words_of(transcript), openai_oracle.words(features(exact.model, samples), tokens, len(samples))
            )
    assert np.mean(np.array(errors) <= 0.1001) >= share


def test_sixteen_at_once_equal_each_alone_also_with_preemption(tuned):
    model, kernels = tuned.model, tuned.kernels

    def requests():
        return [
            request(model, speech(name)[skip:], beam_size=beams)
            for name in ENGLISH
            for skip, beams in ((0, 1), (999, 5))
        ]

    alone = [toy.run(Engine({model: kernels}, 10**8), [each])[0] for each in requests()]
    spec = cache_spec(model, kernels)
    tight = Engine({model: kernels}, spec.window_bytes * 6 // 10)
    assert toy.run(Engine({model: kernels}, 10**9), requests()) == toy.run(tight, requests()) == alone
    assert len(alone) == 16 and tight.status().preemptions > 0


def peak_kv_bytes(loaded, **settings):
    engine, peak = Engine({loaded.model: loaded.kernels}, 10**9), 0
    runner = engine.runners[loaded.model]
    engine.add(request(loaded.model, FULL_WINDOW, **settings))
    while engine.busy:
        engine.step()
        peak = max(peak, sum(len(pool.references) * pool.page_bytes for pool in (runner.self_pool, runner.cross_pool)))
    return peak


def test_five_beams_hold_little_more_than_one(tuned):
    assert 1 < peak_kv_bytes(tuned, beam_size=5) / peak_kv_bytes(tuned) <= 1.5


def test_a_fine_tune_in_the_older_layout(tmp_path):
    """Pickled weights, no tokenizer.json, no generation config."""
    source = find_model("tiny")
    config = json.loads((source / "config.json").read_text())
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    torch.save(load_file(source / "model.safetensors"), tmp_path / "pytorch_model.bin")
    shutil.copy(source / "added_tokens.json", tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "vocab.json").write_text(json.dumps(tokenizer["model"]["vocab"]))
    merges = [each if isinstance(each, str) else " ".join(each) for each in tokenizer["model"]["merges"]]
    (tmp_path / "merges.txt").write_text("\n".join(merges), encoding="utf-8")
    with asr.Transcriber(tmp_path, dtype="float32") as transcriber:
        assert_text(transcriber.transcribe(speech("train"), word_timestamps=True).text, text("train"))


def test_an_english_only_model_with_a_cut_down_decoder(tmp_path):
    for file in find_model("tiny").iterdir():
        (tmp_path / file.name).symlink_to(file)
    for name, change in (
        ("config.json", {"decoder_layers": 2}),
        ("generation_config.json", {"is_multilingual": False}),
    ):
        settings = json.loads((tmp_path / name).read_text()) | change
        (tmp_path / name).unlink()
        (tmp_path / name).write_text(json.dumps(settings))
    with asr.Transcriber({"cut": tmp_path, "tiny": "tiny"}, dtype="float32") as transcriber:
        model = transcriber._catalogue.families["cut"]
        assert model.prompt(oracles.ENGLISH, 0).tokens == [model.vocabulary.start]
        assert max(layer for layer, _ in model.alignment_heads) == 1
        with pytest.raises(asr.OptionError, match="cannot translate into English; use tiny"):
            transcriber.stream(FULL_WINDOW, task="translate")
        with pytest.raises(asr.OptionError, match="does not know Spanish"):
            transcriber.stream(FULL_WINDOW, language="es")
