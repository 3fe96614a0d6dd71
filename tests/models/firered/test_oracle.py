"""FireRedASR-AED and FireRedLID against the makers' code, on tiny checkpoints with random weights."""

import functools
import math
import shutil
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pytest
import torch
from fireredasr.data.asr_feat import CMVN
from torch.testing import assert_close

from asr.core.errors import ModelError
from asr.sampling.params import Candidate, Hypothesis, SamplingParams
from tests.models.firered import checkpoints
from tests.models.firered.checkpoints import END, LABELS, PIECES, START, oracle_inputs, oracle_logits, second
from tests.oracles import generate, load, logits, parameters_read, sample, total

# From a single frame to several pages, with lengths on and off a row's edge.
RECORDINGS = [sample("phrase"), sample("word")[: 400 + 79 * 160], sample("mandarin"), sample("garden")[20_000:20_400]]
MANY = [*RECORDINGS, *(sample("train")[9000 * index :][: 1000 * index] for index in range(1, 13))]
# The makers' defaults: beam size, smoothing, length penalty.
SEARCHES = {"v1": (1, 1.0, 0.0), "v2": (3, 1.25, 0.6), "lid": (3, 1.25, 0.6)}
KINDS = pytest.mark.parametrize("kind", SEARCHES)


class Pair(NamedTuple):
    oracle: Any
    folder: Path
    loaded: Any


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    oracles = {kind: checkpoints.random_oracle(kind).requires_grad_(False) for kind in SEARCHES}
    with ExitStack() as stack:
        folders = {kind: checkpoints.save(oracle, tmp_path_factory.mktemp(kind)) for kind, oracle in oracles.items()}
        yield {kind: Pair(oracles[kind], folder, stack.enter_context(load(folder))) for kind, folder in folders.items()}


@KINDS
def test_features_encoder_output_and_logits_match(pairs, kind):
    oracle, folder, loaded = pairs[kind]
    encoder, tokens = loaded.model.encoder, [START, *range(5, 19), *range(18, 5, -1)]
    for samples in RECORDINGS:
        features = torch.tensor(CMVN(str(folder / "cmvn.ark"))(checkpoints.filter_banks(samples))).float()
        # The lowest bins of a quiet frame are differences of large numbers, so rounding shows most there.
        assert_close(encoder.features(torch.from_numpy(samples)), features, atol=3e-3, rtol=0)

        encoded, [rows], mask = oracle.encoder(features[None], torch.tensor([len(features)]))
        assert encoder.rows(len(samples), False) == rows
        assert_close(encoder.encode(torch.from_numpy(samples), False), encoded[0], atol=3e-4, rtol=0)
        smoothed = oracle_logits(oracle, encoded, mask, torch.tensor([tokens]))[0] / SEARCHES[kind][1]
        assert_close(logits(loaded, samples, tokens), smoothed, atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", ["v1", "v2"])
@pytest.mark.parametrize(
    "settings", [{}, {"beam_size": 1}, {"beam_size": 3}, {"beam_size": 5, "length_penalty": 2.0}], ids=str
)
def test_tokens_match_alone_and_in_a_batch(pairs, kind, settings):
    oracle, _, loaded = pairs[kind]
    beams, smoothing, length_penalty = SEARCHES[kind]
    beams, length_penalty = settings.get("beam_size", beams), settings.get("length_penalty", length_penalty)
    found = oracle.transcribe(*oracle_inputs(MANY), beams, 1, 16, smoothing, length_penalty)
    expected = [tuple(best["yseq"].tolist()) for [best] in found]
    assert len(set(expected)) > 4, "other audio must give other tokens"
    assert any(0 < len(tokens) < 16 for tokens in expected), "some search must end by itself"

    assert [each.tokens for each in generate(loaded, MANY, max_tokens=16, **settings)] == expected
    assert [generate(loaded, [each], max_tokens=16, **settings)[0].tokens for each in MANY] == expected


@pytest.mark.parametrize(
    ("patience", "kept", "over"), [(0.5, [END, 7], True), (1, [END, 7], False), (2, [END, 7, 8], False)]
)
def test_a_better_beam_takes_the_place_of_an_ended_one_unless_patience_makes_room(pairs, patience, kept, over):
    model = pairs["v2"].loaded.model
    params = SamplingParams(
        rules=model.rules(False, ()), beam_policy=model.beam_policy, max_tokens=9, beam_size=2, patience=patience
    )
    finished = [Hypothesis((5,), (-1.0,), -2.5, ended=True)]
    candidates = [Candidate(-rank, 0, token, -0.5, 3) for rank, token in enumerate([END, 7, 8, 9], start=1)]
    chosen, is_over = model.beam_policy.select(candidates, finished, params)
    assert ([each.token for each in chosen], is_over, len(finished)) == (kept, over, patience > 1)


def test_text_confidence_and_times_match_the_makers_whole_pipeline(pairs):
    _, folder, loaded = pairs["v2"]
    model = loaded.model
    config = second.FireRedAsr2Config(use_gpu=False, return_timestamp=True, decode_max_len=12)
    makers = second.FireRedAsr2.from_pretrained("aed", str(folder), config)
    makers.tokenizer.merge_spm_timestamp = list  # joining tokens into words is the pipeline's job here
    for samples in (RECORDINGS[0], RECORDINGS[2]):
        [expected] = makers.transcribe(["clip"], [(16_000, samples * 32768)])
        [ours] = generate(loaded, [samples], max_tokens=12)
        assert (
            model.postprocess_text(b"".join(map(model.token_bytes, ours.tokens)).decode()).strip() == expected["text"]
        )
        assert fmean(map(math.exp, ours.logprobs)) == pytest.approx(expected["confidence"], abs=1e-3)
        times = model.time_tokens(model.encoder.encode(torch.from_numpy(samples), False), ours.tokens)
        np.testing.assert_allclose(times, [each[1:] for each in expected["timestamp"]], atol=1e-3)


def test_tokens_that_do_not_fit_the_audio_get_no_times(pairs):
    assert pairs["v2"].loaded.model.time_tokens(torch.ones(2, 32), [7, 8, 9]) is None


def test_control_tokens_are_not_text(pairs):
    model = pairs["v2"].loaded.model
    tokens = [*range(PIECES.index("<sil>") + 1), *model.tokenise(" the window 北京 <sos>")]
    assert b"".join(map(model.token_bytes, tokens)).decode() == " THE WINDOW 北京 SOS"


def test_languages_match(pairs):
    oracle, _, loaded = pairs["lid"]
    beams, smoothing, length_penalty = SEARCHES["lid"]
    found = oracle.transcribe(*oracle_inputs(RECORDINGS), beams, 1, 2, smoothing, length_penalty)
    expected = [tuple(best["yseq"].tolist()) for [best] in found]
    assert len(set(expected)) > 1
    assert [each.tokens for each in generate(loaded, RECORDINGS)] == expected
    assert [generate(loaded, [each])[0].tokens for each in RECORDINGS] == expected

    probe = loaded.model.language_probe
    assert probe.prompt == [START]
    labels = {code: LABELS[token] for code, token in probe.tokens.items()}
    assert labels == {"he": "iw"} | {code: code for code in ("en", "es", "fr", "de", "jw", "zh")}


@KINDS
@pytest.mark.parametrize("samples", [np.zeros(0), sample("word")[4000:4399], np.zeros(16_000)], ids=len)
def test_clips_that_are_too_short_or_silent_give_finite_logits(pairs, kind, samples):
    assert logits(pairs[kind].loaded, samples, [START]).isfinite().all()


@KINDS
def test_int8_stays_close_and_is_not_the_default(pairs, kind):
    tokens = [START, *range(5, 19)]
    with load(pairs[kind].folder, "auto") as default, load(pairs[kind].folder, "int8") as int8:
        assert int8.kernels.quantised and not default.kernels.quantised
        exact, other_audio = (logits(default, samples, tokens) for samples in RECORDINGS[:2])
        assert (logits(int8, RECORDINGS[0], tokens) - exact).norm() < 0.2 * (other_audio - exact).norm()


def test_the_published_size_has_the_published_number_of_parameters(tmp_path):
    # The makers' code reads the value of one constant, which therefore cannot be on the meta device.
    with torch.device("meta"), mock.patch("torch.tensor", functools.partial(torch.tensor, device="cpu")):
        oracle = checkpoints.make_oracle("v1", **checkpoints.PUBLISHED, odim=7832)
    sizes = parameters_read(checkpoints.save(oracle, tmp_path))
    assert (total(sizes, "encoder."), total(sizes, "decoder.")) == (710_543_968, 429_806_080)


class Trap:
    """Unpickling this would create a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def change_model_file(folder, change):
    contents = torch.load(folder / "model.pth.tar", weights_only=False)
    change(contents)
    torch.save(contents, folder / "model.pth.tar")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file["model_state_dict"].pop("decoder.layer_norm_out.bias"), "no tensor decoder.layer_norm_out"),
        (lambda file: vars(file["args"]).update(kernel_size=31), r"depthwise_conv.* shape \(64, 1, 33\), where"),
        (lambda file: file.update(args=Namespace()), "lacks 'sos_id'"),
        (lambda file: file.pop("args"), "has no args"),
    ],
)
def test_what_is_wrong_with_the_model_file_is_named(pairs, tmp_path, change, message):
    change_model_file(folder := shutil.copytree(pairs["v2"].folder, tmp_path / "damaged"), change)
    with pytest.raises(ModelError, match=message), load(folder):
        pass


@pytest.mark.parametrize("name", ["model.pth.tar", "cmvn.ark", "dict.txt"])
def test_a_file_that_is_cut_short_is_named(pairs, tmp_path, name):
    path = shutil.copytree(pairs["v2"].folder, tmp_path / "damaged") / name
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(ModelError, match=name), load(path.parent):
        pass


def test_a_pickle_cannot_run_code(pairs, tmp_path):
    folder = shutil.copytree(pairs["v2"].folder, tmp_path / "trapped")
    change_model_file(folder, lambda file: file.update(extra=Trap(tmp_path / "sprung")))
    with pytest.raises(ModelError, match=r"more than tensors and settings: \w+"), load(folder):
        pass
    assert not (tmp_path / "sprung").exists()
