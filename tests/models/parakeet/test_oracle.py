"""Parakeet's three heads against transformers, and the transducer in the engine."""

import json
import shutil

import pytest
import torch

import asr
from asr.engine.engine import Engine
from asr.engine.requests import Clip, Priority, TransduceRequest
from asr.layers.checkpoint import Checkpoint
from asr.layers.weights import Weights
from asr.loading.load import LoadedModel
from asr.models.parakeet.family import Parakeet
from asr.sampling.params import SamplingParams
from asr.sampling.transducer import Choice, GreedyTransducerSearch
from tests import oracles
from tests.models.parakeet.checkpoints import oracle_tokens, random_oracle, save
from tests.pipeline.expectations import codes, words_of

CLIPS = [oracles.sample(name) for name in ("word", "phrase", "hello")]


@pytest.fixture(scope="module", params=["tdt", "rnnt", "ctc"])
def checkpoint(request, tmp_path_factory):
    oracle = random_oracle(request.param)
    return oracle, save(oracle, tmp_path_factory.mktemp(request.param))


@pytest.fixture(scope="module")
def tdt(tmp_path_factory):
    return save(random_oracle("tdt"), tmp_path_factory.mktemp("tdt"))


def request_for(model, samples, priority=Priority.SHORT, suppress=()):
    params = SamplingParams(rules=model.rules(False, suppress), beam_policy=None, max_tokens=10**4)
    return TransduceRequest(Clip(model, samples, priority=priority), model.decoder, params)


def tokens_and_rows(loaded, clips, **keywords):
    results = oracles.run(loaded, [request_for(loaded.model, samples, **keywords) for samples in clips])
    return [
        [(token, round(start / 0.08)) for token, (start, _) in zip(each.tokens, each.times, strict=True)]
        for each, _ in results
    ]


def test_tokens_and_their_times_are_the_oracles_alone_and_in_a_batch(checkpoint):
    oracle, folder = checkpoint
    expected = [oracle_tokens(oracle, samples) for samples in CLIPS]
    assert len({token for token, _ in expected[2]}) > 3 and expected[1] != expected[2][: len(expected[1])]
    with oracles.load(folder) as loaded:
        assert tokens_and_rows(loaded, CLIPS) == expected
        assert tokens_and_rows(loaded, CLIPS[1:2]) == expected[1:2]
        common = expected[2][0][0]
        assert common not in dict(tokens_and_rows(loaded, CLIPS[2:], suppress=(common,))[0])


def test_int8_gives_the_same_tokens_alone_and_in_a_batch(checkpoint):
    with oracles.load(checkpoint[1], "int8") as loaded:
        assert tokens_and_rows(loaded, CLIPS) == [tokens_and_rows(loaded, [samples])[0] for samples in CLIPS]


def test_a_gpu_gives_the_cpus_tokens(checkpoint, monkeypatch):
    pytest.importorskip("triton")
    from asr.kernels.cuda.fused import TritonKernels
    from tests.gpu.simulated import SimulatedGpu

    oracle, folder = checkpoint
    expected = [oracle_tokens(oracle, samples) for samples in CLIPS[:2]]
    with SimulatedGpu(monkeypatch), torch.inference_mode():
        kernels = TritonKernels(torch.device("cuda"), torch.float32)
        model = Parakeet(Weights(Checkpoint(folder), kernels, {}), sparse_padding=False)
        assert tokens_and_rows(LoadedModel(model, kernels, "", 0), CLIPS[:2]) == expected


def test_a_live_clip_overtakes_a_job_and_cancelling_frees_the_pages(tdt):
    with oracles.load(tdt) as loaded:
        engine = Engine({loaded.model: loaded.kernels}, 10**7)
        job, live = (
            request_for(loaded.model, CLIPS[2], Priority.JOB),
            request_for(loaded.model, CLIPS[1], Priority.LIVE),
        )
        engine.add(job)
        while not job.greedy.tokens:
            engine.step()
        engine.add(live)
        while not live.future.done():
            engine.step()
        assert not job.future.done() and engine.status().used_page_bytes
        for request in (job, live):
            engine.release(request.clip, keep=False)
        assert job.future.cancelled() and not engine.busy and not engine.status().used_page_bytes


def test_a_row_that_never_ends_is_left_after_ten_tokens():
    search = GreedyTransducerSearch(blank=0, rows=2, max_tokens=99, max_tokens_per_row=10, merges_repeats=False)
    while not search.is_over:
        search.advance([Choice(token=1, logprob=-0.1, duration_rows=0, blank_logprob=-3)])
    assert [start for start, _ in search.hypothesis(row_seconds=1).times] == [0] * 10 + [1] * 10


def test_options_are_honoured_warned_of_or_refused(tdt):
    with asr.Transcriber(tdt, threads=1) as transcriber:
        transcript = transcriber.transcribe(CLIPS[2], word_timestamps=True, beam_size=5, temperature=0, prompt="A.")
        assert transcript.language == "en" and words_of(transcript)
        assert "".join(word.word for word in words_of(transcript)).strip() == transcript.text
        unused = [each.message for each in transcript.warnings if each.code == "hint_unused"]
        assert [message.partition(f"{tdt} ")[2] for message in unused] == [
            "takes no prompt",
            "decodes greedily, and ignores beam_size",
        ]
        assert "token_limit" in codes(transcriber.transcribe(CLIPS[2], max_tokens=3))
        with pytest.raises(asr.OptionError, match="does not know Japanese, only en; use the Whisper model small"):
            transcriber.stream(CLIPS[2], language="ja")
        with pytest.raises(asr.OptionError, match="cannot translate"):
            transcriber.stream(CLIPS[2], task="translate")


def test_another_network_is_refused_by_its_setting(tdt, tmp_path):
    folder = shutil.copytree(tdt, tmp_path / "other")
    config = json.loads((folder / "config.json").read_text())
    config["encoder_config"]["subsampling_factor"] = 4
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(asr.ModelError, match="subsampling_factor is 4"):
        asr.Transcriber(folder)
