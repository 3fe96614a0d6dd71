"""The networks of diarization are scheduled and budgeted like any model. Stand-ins play them."""

from dataclasses import replace

import numpy as np
import pytest

import asr
from asr.diarization import models
from asr.engine.engine import Engine, EngineThread
from asr.engine.memory import SLAB_BYTES
from asr.engine.requests import Priority, SpeakerRequest
from asr.kernels.reference import Kernels
from asr.loading.budget import SPEAKER_BATCH_BYTES, SPEAKER_WEIGHT_BYTES, fit_speaker_models
from tests import toy
from tests.recordings import speech


@pytest.fixture
def loaded(monkeypatch):
    """The networks hear one speaker throughout. Returns the kinds that have been loaded."""
    kinds = []
    one_speaker = np.log(np.eye(len(models.POWERSET), dtype=np.float32)[1] + 1e-6)
    networks = {
        "segmentation": lambda batch: np.tile(one_speaker, (len(batch), 589, 1)),
        "CAM++": lambda batch: np.ones((len(batch), models.DIMENSIONS), np.float32),
    }
    monkeypatch.setattr("asr.diarization.diarizer.find_speaker_models", lambda *_: [None, None])
    monkeypatch.setattr(models, "_load", lambda path, kind, *_: kinds.append(kind) or networks[kind])
    return kinds


def test_they_load_when_first_needed_and_run_at_the_recordings_priority(loaded, monkeypatch):
    requests, submit = [], EngineThread.submit
    monkeypatch.setattr(EngineThread, "submit", lambda engine, each: requests.append(each) or submit(engine, each))
    with asr.Transcriber("tiny") as tiny:
        plain = tiny.transcribe(speech("phrase"), language="en")
        assert not loaded
        diarized = tiny.transcribe(speech("phrase"), language="en", diarize=True, priority="job")
    assert diarized.text == plain.text and [turn.speaker for turn in diarized.turns] == ["A"]
    heard = {(each.task, each.priority) for each in requests if isinstance(each, SpeakerRequest)}
    assert heard == {("classes", Priority.JOB), ("embed", Priority.JOB)}


def test_urgent_batches_go_first_and_the_pages_shrink_by_their_memory(loaded):
    networks = models.SpeakerModels(None, None, batches_at_once=2, memory_bytes=2**20)
    engine = Engine({toy.Toy(): Kernels()}, 2**22)
    priorities = [Priority.JOB] * 3 + [Priority.SHORT]
    requests = [SpeakerRequest(networks, "classes", np.zeros((1, 16_000)), each) for each in priorities]
    for request in requests:
        engine.add(request)
    engine.step()
    assert [request.future.done() for request in requests] == [False, False, False, True]
    engine.step()
    assert [request.future.done() for request in requests] == [True, True, False, True]
    assert engine.status().used_page_bytes == 0
    left_slabs = (2**22 - 2**20) // SLAB_BYTES
    assert [engine.kv_cache.arena.allocate(slabs) for slabs in (left_slabs + 1, left_slabs)] == [None, 0]


def test_a_tight_budget_runs_fewer_batches_at_once_or_says_what_it_needs(base):
    def fit(spare_bytes):
        plan = replace(base.memory, budget_bytes=base.memory.needed_bytes + spare_bytes)
        return fit_speaker_models(plan, asr.Settings(threads=8, device="cpu"))

    least = SPEAKER_WEIGHT_BYTES + SPEAKER_BATCH_BYTES
    assert fit(least) == (1, least)
    assert fit(10**10) == (8, SPEAKER_WEIGHT_BYTES + 8 * SPEAKER_BATCH_BYTES)
    with pytest.raises(asr.MemoryBudgetError, match=r"too small for diarization: at least \d+ MB"):
        fit(least - 1)
