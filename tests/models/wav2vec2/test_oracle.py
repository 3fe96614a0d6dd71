"""wav2vec2 against transformers."""

import json

import numpy as np
import pytest
import torch
from transformers import Wav2Vec2CTCTokenizer, Wav2Vec2FeatureExtractor, Wav2Vec2ForCTC

from asr import ModelError, Settings, Transcriber
from asr.loading.hub import find_model
from asr.loading.load import load_model
from tests import recordings
from tests.models.wav2vec2.checkpoints import LAYOUTS, LETTERS, PUBLISHED, save_random

GARDEN = recordings.speech("garden")


@torch.inference_mode()
def expected_logprobs(oracle, samples):
    inputs = Wav2Vec2FeatureExtractor()(samples, sampling_rate=16_000, return_tensors="pt").input_values
    return oracle(inputs).logits[0].log_softmax(1)


@torch.inference_mode()
def logprobs(folder, clips, **settings):
    loaded = load_model(folder, Settings(device="cpu", **settings))
    outputs = [loaded.model.encoder.encode(torch.from_numpy(clip), False) for clip in clips]
    assert [len(each) for each in outputs] == [loaded.model.encoder.rows(len(clip), False) for clip in clips]
    loaded.kernels.close()
    return outputs


@pytest.mark.parametrize("layout", LAYOUTS)
def test_log_probabilities_equal_transformers(tmp_path, layout):
    oracle = save_random(tmp_path, layout)
    # The convolutions run in pieces of 32,000 samples, and a row reads 400.
    clips = [GARDEN[4000 : 4000 + length] for length in (720, 32_079, 32_080, 32_399, 32_400, 90_000)]
    for clip, found in zip(clips, logprobs(tmp_path, clips, exact=True), strict=True):
        torch.testing.assert_close(found, expected_logprobs(oracle, clip), atol=2e-4, rtol=0)


def test_a_clip_shorter_than_a_row_has_one(tmp_path):
    save_random(tmp_path)
    [found] = logprobs(tmp_path, [GARDEN[:50]], exact=True)
    assert len(found) == 1 and found.isfinite().all()


def test_letters_are_spelled_whatever_their_case_and_accents(tmp_path):
    letters = [*LETTERS, "Ñ"]
    save_random(tmp_path, letters=letters)
    loaded = load_model(tmp_path, Settings(exact=True))
    loaded.kernels.close()
    spelled = ["".join(letters[token] for token in loaded.model.spell(letter)) for letter in "aéñßﬁ7я"]
    assert spelled == ["A", "E", "Ñ", "SS", "FI", "", ""]


@pytest.mark.parametrize(("vocabulary", "cause"), [({}, "no CTC head"), ({"eng": {"a": 5}}, "for each language")])
def test_checkpoints_that_cannot_align_are_refused_with_the_cause(tmp_path, vocabulary, cause):
    save_random(tmp_path)
    (tmp_path / "vocab.json").write_text(json.dumps(vocabulary))
    with pytest.raises(ModelError, match=cause):
        Transcriber(tmp_path)


@pytest.mark.system
def test_the_published_weights_agree_with_transformers():
    expected = expected_logprobs(Wav2Vec2ForCTC.from_pretrained(PUBLISHED), GARDEN)
    [exact] = logprobs(find_model(PUBLISHED), [GARDEN], exact=True)
    torch.testing.assert_close(exact.exp(), expected.exp(), atol=2e-3, rtol=0)
    [default] = logprobs(find_model(PUBLISHED), [GARDEN])
    assert np.mean((default.argmax(1) == expected.argmax(1)).numpy()) > 0.95
    with Transcriber(PUBLISHED, exact=True) as transcriber:
        text = transcriber.transcribe(GARDEN, vad=False).text
    assert text == Wav2Vec2CTCTokenizer.from_pretrained(PUBLISHED).decode(expected.argmax(1))
