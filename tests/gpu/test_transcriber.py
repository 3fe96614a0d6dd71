"""From a file to text on a GPU, and what happens when the card or its software fails."""

import sys
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from asr import MemoryBudgetError, ModelError, OptionError, Settings, Transcriber
from asr.contract.family import Instruction
from asr.engine.engine import Engine
from asr.engine.requests import Clip, GenerateRequest
from asr.kernels.cuda.fused import TritonKernels
from asr.loading.hub import find_model
from asr.loading.load import load_model
from asr.loading.selections import MARKER_FILE
from asr.sampling.params import SamplingParams
from benchmarks import cuda_speed
from benchmarks.cuda_checks import finish, waits_per_step
from tests.gpu.simulated import SimulatedGpu
from tests.oracles import SAMPLES, SENTENCES, sample

PHRASE = SAMPLES / "phrase.flac"


def say_a_word(model, timestamps, **settings):
    clip, params = (
        Clip(model, sample("word")),
        {"rules": model.rules(timestamps, (-1,)), "beam_policy": model.beam_policy},
    )
    prompt = model.prompt(Instruction(language="en", timestamps=timestamps), clip.rows)
    return GenerateRequest(clip, prompt, SamplingParams(max_tokens=5, **params, **settings))


def letters(text):
    return "".join(filter(str.isalnum, text.lower()))


@pytest.mark.system
def test_the_card_hears_what_the_cpu_does(gpu):
    options = {"word_timestamps": True, "beam_size": 2}
    with Transcriber("tiny", device="cpu", dtype="float32") as transcriber:
        expected = transcriber.transcribe(PHRASE, **options)
    with Transcriber("tiny", device="cuda") as transcriber:
        actual = transcriber.transcribe(PHRASE, **options)
        assert transcriber.models["tiny"].backend == "float16-cuda-triton"
    assert (actual.text, actual.language) == (expected.text, "en")
    starts = [[word.start for segment in each.segments for word in segment.words] for each in (actual, expected)]
    assert starts[0] == pytest.approx(starts[1], abs=0.05)


@pytest.mark.system
def test_whisper_transcribes_through_the_triton_kernels(triton_gpu, monkeypatch):
    # Both of these would take the interpreter minutes.
    kernels = TritonKernels(torch.device("cuda"), torch.float16, busy_programs=1)
    monkeypatch.setattr("asr.loading.load.gpu_kernels_for", lambda *_: kernels)
    monkeypatch.setattr("asr.loading.load.measure_working_bytes", lambda *_: 0)
    monkeypatch.setattr("asr.kernels.cuda.graphs.CAPTURE_SIZES", (2,))
    model = load_model(find_model("tiny"), Settings(device="cuda")).model
    [result] = finish(Engine({model: kernels}, 10**8), [say_a_word(model, timestamps=False)])
    assert letters(b"".join(model.all_token_bytes(result.hypothesis.tokens)).decode()) == letters(SENTENCES["word"])


@pytest.mark.system
def test_every_family_and_a_text_model_share_the_card(gpu, tmp_path_factory):
    from tests.models.test_four_families import OPTIONS, tiny_checkpoints

    models = tiny_checkpoints(tmp_path_factory.mktemp) | {"embedder": "sentence-transformers/all-MiniLM-L6-v2"}
    del models["whisper"]

    def answers(device):
        with Transcriber(models, device=device, exact=True, detector="none") as transcriber:
            transcripts = [
                transcriber.transcribe(PHRASE, model=name, word_timestamps=info.word_timestamps, **OPTIONS)
                for name, info in transcriber.models.items()
            ]
            words = [
                [(word.word, word.start) for one in each.segments for word in one.words or ()] for each in transcripts
            ]
            return [each.text for each in transcripts], words, transcriber.text_models["embedder"].embed(["a", "b c"])

    (*actual, embeddings), (*expected, expected_embeddings) = answers("cuda"), answers("cpu")
    assert actual == expected and all(actual[1])
    np.testing.assert_allclose(embeddings, expected_embeddings, atol=1e-4)


@pytest.mark.system
def test_the_benchmark_runs(gpu, capsys):
    workloads = {
        "short": cuda_speed.Workload(1, 3, 2, (1, 2), None),
        "hopeless": cuda_speed.Workload(1, 2, 1, (1,), 1e9),
    }
    assert not cuda_speed.compare(cuda_speed.Shape(64, 1, 1), workloads)
    assert [line.split()[:3] for line in capsys.readouterr().out.splitlines()[-2:]] == [
        ["ok", "short:", "RTFx"],
        ["FAILED", "hopeless:", "RTFx"],
    ]


@pytest.fixture(scope="module")
def small_whisper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whisper")
    cuda_speed.save_random_whisper(cuda_speed.Shape(64, 1, 1), folder)
    return folder


@pytest.fixture
def small_card(monkeypatch):
    """Its limits are the lowest, so its profile run is short."""
    return SimulatedGpu(monkeypatch, total_bytes=10**9)


def backend(model, device="cuda", **settings):
    with Transcriber(model, device=device, threads=1, **settings) as transcriber:
        transcriber.transcribe(PHRASE, max_tokens=2, logprob_threshold=-1000)
        return transcriber.speech_model().backend


def test_whisper_rules_add_no_wait(gpu, small_whisper, monkeypatch):
    monkeypatch.setattr("asr.loading.load.measure_working_bytes", lambda *_: 0)
    loaded = load_model(small_whisper, Settings(device="cuda"))
    requests = [say_a_word(loaded.model, timestamps=True, beam_size=beams) for beams in (1, 2)]
    assert waits_per_step(Engine({loaded.model: loaded.kernels}, 10**7), requests) == [1, 1, 1, 1, 1]
    assert all(0 < request.result().no_speech_probability < 1 for request in requests)


def test_the_budget_is_a_share_of_the_card_and_holds(small_card, small_whisper):
    with Transcriber(small_whisper, device="cuda", memory_budget="30%") as transcriber:
        transcriber.transcribe(PHRASE, max_tokens=4, beam_size=5, logprob_threshold=-1000)
        memory = transcriber.memory
    assert not transcriber._runtime.engine.engine.kv_cache.arena.memory.untyped_storage().nbytes(), (
        "closing gives the pages back"
    )
    assert memory.budget_bytes == 3 * 10**8 and small_card.replays
    assert memory.resident_bytes + memory.page_bytes < small_card.peak_bytes <= memory.budget_bytes


def test_a_small_budget_on_a_large_card_holds_from_the_start(monkeypatch, small_whisper):
    card = SimulatedGpu(monkeypatch, total_bytes=80 * 10**9)
    with Transcriber(small_whisper, device="cuda", memory_budget="200MB") as transcriber:
        transcriber.transcribe(PHRASE, max_tokens=2, logprob_threshold=-1000)
    assert card.peak_bytes <= 200 * 10**6


@pytest.mark.parametrize("fault", ["missing", "wrong"])
def test_torch_stands_in_for_triton(small_card, small_whisper, monkeypatch, caplog, fault):
    if fault == "missing":
        monkeypatch.setitem(sys.modules, "asr.kernels.cuda.fused", None)
    else:
        attend = TritonKernels.attend
        monkeypatch.setattr(TritonKernels, "attend", staticmethod(lambda *arguments: attend(*arguments) * 1.02))
    assert backend(small_whisper) == "float16-cuda-torch"
    assert "Triton kernels cannot be used" in caplog.text


def test_a_failed_graph_capture_names_the_way_around_it(small_card, small_whisper, monkeypatch):
    def refuse(*arguments, **keywords):
        raise RuntimeError("operation failed due to a previous error during capture")

    monkeypatch.setattr(torch.cuda, "graph", refuse)
    with pytest.raises(ModelError, match=r"graphs cannot be recorded.*--enforce-eager"):
        backend(small_whisper)
    assert backend(small_whisper, enforce_eager=True) == "float16-cuda-torch"


def test_a_card_before_ampere_gets_no_triton(small_card, small_whisper, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (7, 5))
    assert backend(small_whisper) == "float16-cuda-torch"


def test_a_card_that_torch_has_no_code_for_is_refused(small_card, small_whisper, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (7, 0))
    with pytest.raises(OptionError, match=r"compute capability 7\.0, and torch needs 7\.5: install .* an older CUDA"):
        backend(small_whisper)


@pytest.mark.parametrize(
    ("torch_says", "cause"),
    [
        ("The NVIDIA driver on your system is too old (found version 12040).", r"too old for CUDA 13\.0: .* to 580"),
        ("Found no NVIDIA driver on your system.", "no NVIDIA GPU was found"),
    ],
)
def test_an_old_driver_is_told_from_a_missing_card(monkeypatch, torch_says, cause):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "init", Mock(side_effect=RuntimeError(torch_says)))
    with pytest.raises(OptionError, match=cause):
        Transcriber("tiny", device="cuda")


def test_a_full_card_is_an_error(small_card, small_whisper):
    small_card.total_bytes = 5 * 10**6
    with pytest.raises(MemoryBudgetError, match="cannot start on the GPU"):
        backend(small_whisper)


@pytest.mark.parametrize("device", ["cuda", "auto"])
def test_the_card_is_used_only_when_asked_for(small_card, small_whisper, monkeypatch, caplog, device):
    monkeypatch.setattr("asr.loading.catalogue.find_model", lambda *_: small_whisper)
    with Transcriber(threads=1, device=device) as transcriber:
        assert ("cuda" in transcriber.models["auto"].backend) == (device == "cuda")
    assert ("--device cuda tries it" in caplog.text) == (device == "auto")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"device": "cuda"}, "device cuda needs a GPU"),
        ({"dtype": "float16"}, "dtype float16 needs a GPU"),
        ({"device": "cpu", "dtype": "bfloat16"}, "only on the device cuda"),
        ({"device": "cuda", "dtype": "int8"}, "only on the device cpu"),
        ({"memory_budget": "120%"}, "at most 100"),
    ],
)
def test_refusals(monkeypatch, settings, cause):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(OptionError, match=cause):
        Transcriber("tiny", **settings)


@pytest.mark.system
def test_with_no_network_auto_has_the_models_at_hand(simulated, tmp_path, monkeypatch, caplog):
    (tmp_path / "turbo").symlink_to(find_model("tiny"))
    (tmp_path / "auto").mkdir()
    (tmp_path / "auto" / MARKER_FILE).write_text("auto")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    with Transcriber(tmp_path / "auto", device="cuda") as transcriber:
        [segment] = transcriber.transcribe(PHRASE).segments
    assert (segment.model, letters(segment.text)) == ("turbo", letters(SENTENCES["phrase"]))
    assert "other models will stand in" in caplog.text
