"""From a file to text on a GPU, and what happens when the card or its software fails."""

import sys

import numpy as np
import pytest
import torch

from asr import MemoryBudgetError, ModelError, OptionError, Settings, Transcriber
from asr.contract.family import Instruction
from asr.engine.engine import Engine
from asr.engine.requests import Clip, Generate
from asr.kernels.cuda.fused import TritonKernels
from asr.loading.hub import find_model
from asr.loading.load import load_model
from asr.sampling.plan import Plan
from benchmarks import cuda_speed
from benchmarks.cuda_checks import finish, waits_per_step
from tests.gpu.simulated import SimulatedGpu
from tests.oracles import SAMPLES, SENTENCES, sample

PHRASE = SAMPLES / "phrase.flac"


def say_a_word(model, timestamps, **settings):
    clip, plan = (
        Clip(model, sample("word")),
        {"rules": model.rules(timestamps, (-1,)), "beam_policy": model.beam_policy},
    )
    prompt = model.prompt(Instruction(language="en", timestamps=timestamps), clip.rows)
    return Generate(clip, prompt, Plan(max_tokens=5, **plan, **settings))


def letters(text):
    return "".join(filter(str.isalnum, text.lower()))


@pytest.mark.system
def test_auto_takes_the_card_and_hears_what_the_cpu_does(gpu):
    options = {"word_timestamps": True, "beam_size": 2}
    with Transcriber("tiny", device="cpu", dtype="float32") as transcriber:
        expected = transcriber.transcribe(PHRASE, **options)
    with Transcriber("tiny") as transcriber:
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
    monkeypatch.setattr("asr.engine.fixed_steps.STEP_TOKENS", (2,))
    model = load_model(find_model("tiny"), Settings(device="cuda")).model
    [result] = finish(Engine({model: kernels}, 10**8), [say_a_word(model, timestamps=False)])
    assert letters(b"".join(model.spell_all(result.hypothesis.tokens)).decode()) == letters(SENTENCES["word"])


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
    assert actual == expected and sum(map(bool, actual[1])) == 2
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


def backend(model, **settings):
    with Transcriber(model, threads=1, **settings) as transcriber:
        transcriber.transcribe(PHRASE, max_tokens=2, logprob_threshold=-1000)
        return transcriber.speech_model().backend


def test_whisper_rules_add_no_wait(gpu, small_whisper, monkeypatch):
    monkeypatch.setattr("asr.loading.load.measure_working_bytes", lambda *_: 0)
    loaded = load_model(small_whisper, Settings(device="cuda"))
    requests = [say_a_word(loaded.model, timestamps=True, beam_size=beams) for beams in (1, 2)]
    # The first step also reads the chance that nobody speaks.
    assert waits_per_step(Engine({loaded.model: loaded.kernels}, 10**7), requests) == [2, 1, 1, 1, 1]


def test_the_budget_is_a_share_of_the_card_and_holds(small_card, small_whisper):
    with Transcriber(small_whisper, memory_budget="30%") as transcriber:
        transcriber.transcribe(PHRASE, max_tokens=4, beam_size=5, logprob_threshold=-1000)
        memory = transcriber.memory
    assert not transcriber._engine.engine.arena.memory.untyped_storage().nbytes(), "closing gives the pages back"
    assert memory.budget_bytes == 3 * 10**8 and small_card.replays
    assert memory.resident_bytes + memory.page_bytes < small_card.peak_bytes <= memory.budget_bytes


@pytest.mark.parametrize("fault", ["missing", "wrong"])
def test_torch_stands_in_for_triton(small_card, small_whisper, monkeypatch, caplog, fault):
    if fault == "missing":
        monkeypatch.setitem(sys.modules, "asr.kernels.cuda.fused", None)
    else:
        attend = TritonKernels.attend
        monkeypatch.setattr(TritonKernels, "attend", staticmethod(lambda *arguments: attend(*arguments) * 1.02))
    assert backend(small_whisper) == "float16-cuda-torch"
    assert "Triton kernels cannot be used" in caplog.text


def test_steps_run_eagerly_if_graphs_cannot_be_recorded(small_card, small_whisper, monkeypatch, caplog):
    def refuse(*arguments, **keywords):
        raise RuntimeError("operation failed due to a previous error during capture")

    monkeypatch.setattr(torch.cuda, "graph", refuse)
    assert backend(small_whisper) == "float16-cuda-triton"
    assert "graphs cannot be recorded" in caplog.text and not small_card.replays


def test_a_full_card_sends_auto_to_the_cpu_and_is_an_error_for_cuda(small_card, small_whisper, caplog):
    small_card.total_bytes = 5 * 10**6
    assert backend(small_whisper, dtype="float32").startswith("float32-") and "cuda" not in backend(small_whisper)
    assert "Running on the CPU, because starting on the GPU failed: CUDA out of memory" in caplog.text
    with pytest.raises(MemoryBudgetError, match="cannot start on the GPU"):
        Transcriber(small_whisper, device="cuda")


def test_a_wrong_name_is_not_blamed_on_the_card(small_card, caplog):
    with pytest.raises(ModelError, match="unknown model"):
        Transcriber("no-such-model")
    assert not caplog.text


@pytest.mark.parametrize(("has_card", "model"), [(True, "turbo"), (False, "small")])
def test_the_default_model_follows_the_device(small_card, small_whisper, monkeypatch, has_card, model):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_card)
    monkeypatch.setattr("asr.transcriber.find_model", lambda name: small_whisper)
    with Transcriber(threads=1) as transcriber:
        assert list(transcriber.models) == [model]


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
