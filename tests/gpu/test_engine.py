"""The engine on a simulated card that runs short of memory or fails."""

import gc

import pytest
import torch

from asr import MemoryBudgetError, OptionError, Settings
from asr.engine.requests import Clip, ScoreRequest
from asr.loading.device import gpu_kernels_for
from asr.models.cohere.family import Cohere
from asr.models.funasr.family import FunAsr
from asr.models.whisper.family import Whisper
from benchmarks.cuda_checks import finish, noise, searches, start
from benchmarks.cuda_models import POSITIONS, VOCABULARY


@pytest.fixture
def started(simulated):
    return start(Cohere, gpu_kernels_for(Cohere, Settings(exact=True)))


def tokens(results):
    return [each.hypothesis.tokens for each in results]


@pytest.mark.parametrize("closed", [0, 1])
def test_closing_one_engine_leaves_the_graphs_of_another_whole(simulated, closed):
    engines = [start(Cohere, gpu_kernels_for(Cohere, Settings(exact=True))) for _ in range(2)]
    expected = [tokens(finish(engine, searches(clips, tokens=2))) for engine, clips in engines]
    del engines[closed], expected[closed]
    gc.collect()
    [(engine, clips)], replays = engines, simulated.replays
    assert [tokens(finish(engine, searches(clips, tokens=2)))] == expected and simulated.replays > replays


def test_running_out_of_memory_ends_only_the_request_that_needs_it(simulated, started):
    engine, clips = started
    small, large = searches([clips[0]] * 4, tokens=3), ScoreRequest(Clip(clips[0].model, noise(30, seed=9)), [1])
    simulated.total_bytes = simulated.used_bytes + 3 * 10**6
    engine.add(large)
    short_of_memory = tokens(finish(engine, small))
    assert isinstance(large.future.exception(), MemoryBudgetError)
    simulated.total_bytes *= 100
    assert short_of_memory == tokens(finish(engine, searches([clips[0]] * 4, tokens=3)))


def test_running_out_of_memory_in_the_sampler_spares_the_engine(started, monkeypatch):
    def exhausted(*arguments):
        raise torch.OutOfMemoryError

    engine, clips = started
    with monkeypatch.context() as patch, pytest.raises(MemoryBudgetError, match="ran out of memory"):
        patch.setattr("asr.kernels.reference.apply_masks", exhausted)
        finish(engine, searches(clips, tokens=2))
    assert list(map(len, tokens(finish(engine, searches(clips, tokens=2))))) == [2, 3, 4, 5]


@pytest.mark.parametrize("text", [[VOCABULARY], [1] * (POSITIONS + 1)], ids=["token", "position"])
def test_an_index_out_of_range_never_reaches_the_card(started, text):
    engine, clips = started
    with pytest.raises(IndexError, match="a token or a position"):
        finish(engine, [ScoreRequest(clips[0], text)])


def test_a_card_that_has_failed_stops_the_engine(started, monkeypatch):
    def failed(*arguments):
        raise RuntimeError("an illegal memory access was encountered")

    engine, clips = started
    monkeypatch.setattr(clips[0].model.encoder, "encode_layerwise", failed)
    monkeypatch.setattr(torch.cuda, "synchronize", failed)
    engine.add(ScoreRequest(clips[0], [1]))
    with pytest.raises(RuntimeError, match="illegal memory access"):
        engine.step()


def test_each_family_gets_a_type_that_it_and_the_card_allow(simulated, monkeypatch):
    def chosen():
        return [gpu_kernels_for(family, Settings()).dtype for family in (Whisper, FunAsr)]

    assert chosen() == [torch.float16, torch.bfloat16]
    with pytest.raises(OptionError, match="FunAsr is not safe in float16"):
        gpu_kernels_for(FunAsr, Settings(dtype="float16"))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (7, 5))
    assert chosen() == [torch.float16, torch.float32]
    with pytest.raises(OptionError, match="no bfloat16"):
        gpu_kernels_for(Whisper, Settings(dtype="bfloat16"))


@pytest.mark.parametrize(
    ("mistake", "error"),
    [(lambda rows: rows + torch.ones(3), "same device"), (lambda rows: rows.numpy(), "to numpy")],
)
def test_the_simulation_refuses_what_a_card_would(simulated, mistake, error):
    with pytest.raises((RuntimeError, TypeError), match=error):
        mistake(torch.ones(3, device="cuda"))
