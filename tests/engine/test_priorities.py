"""Who gets the engine's time. The clock is a count of the work done, so nothing here depends on real time."""

from collections import Counter
from itertools import count
from types import SimpleNamespace

import pytest

from asr.engine.engine import Engine
from asr.engine.requests import Priority
from asr.engine.scheduler import FIRST_BATCH_SECONDS
from asr.engine.shares import GUARANTEED_SHARES
from tests import toy

LAYERS, LAYER_SECONDS_PER_ROW, DECODER_STEP_SECONDS = 6, 0.0005, 0.002
WINDOW_ROWS, TURN_ROWS = 100, 10


class Load:
    """An engine whose clients hold so many clips of each priority in it, and release each as it finishes."""

    def __init__(self, monkeypatch, **clips):
        self.model = model = toy.Toy(cross=True)
        self.engine = Engine({model: model.kernels}, 10**8)
        self.now, self.seconds, self.finished = 0.0, Counter(), []
        self._seeds, self._requests = count(), []
        monkeypatch.setattr("asr.engine.engine.time", SimpleNamespace(perf_counter=lambda: self.now))
        encode, forward, update = model.encoder.encode_layerwise, model.decoder.forward, self.engine.scheduler.update

        def timed_encode(samples, sparse_padding):
            for _ in range(LAYERS):
                yield
                self.now += len(samples) // toy.WIDTH * LAYER_SECONDS_PER_ROW
            return (yield from encode(samples, sparse_padding))

        def timed_forward(*arguments):
            self.now += DECODER_STEP_SECONDS
            return forward(*arguments)

        def counted_update(batch, seconds):
            self.seconds[batch[0].request.priority] += seconds
            update(batch, seconds)

        model.encoder.encode_layerwise, model.decoder.forward = timed_encode, timed_forward
        self.engine.scheduler.update = counted_update
        for name, number in clips.items():
            self._requests += [self.submit(Priority[name], WINDOW_ROWS) for _ in range(number)]

    def submit(self, priority, rows):
        clip = toy.clip(self.model, rows, next(self._seeds), priority=priority)
        request = toy.generate(clip, rules=toy.ToyRules(shortest=20), max_tokens=20)
        self.engine.add(request)
        return request

    def run_until(self, condition):
        while not condition():
            self.engine.step()
            for index, request in enumerate(self._requests):
                if request.future.done():
                    self.finished.append(request)
                    self.engine.release(request.clip)
                    self._requests[index] = self.submit(request.priority, WINDOW_ROWS)

    def latency(self, priority):
        started, request = self.now, self.submit(priority, TURN_ROWS)
        self.run_until(request.future.done)
        self.engine.release(request.clip)
        return self.now - started


@pytest.mark.parametrize("priority", [Priority.LIVE, Priority.SHORT])
def test_urgent_work_stays_quick_for_as_long_as_a_load_lasts(monkeypatch, priority):
    idle = Load(monkeypatch).latency(priority)
    load, latencies = Load(monkeypatch, LONG=6, JOB=6), []
    for second in range(15):
        load.run_until(lambda second=second: load.now >= second)
        latencies.append(load.latency(priority))
    owed_layer_seconds = WINDOW_ROWS * LAYER_SECONDS_PER_ROW
    assert max(latencies) < 1.1 * idle + owed_layer_seconds and load.finished


def test_a_window_gives_way_between_its_encoder_layers(monkeypatch):
    load = Load(monkeypatch, JOB=1)
    load.run_until(lambda: load.now > 0)
    load.latency(Priority.LIVE)
    assert load.seconds[Priority.JOB] == pytest.approx(WINDOW_ROWS * LAYER_SECONDS_PER_ROW)
    load.run_until(lambda: load.finished)
    assert load.engine.status().encoder_runs == 2


def test_every_priority_gets_its_share_of_a_full_engine(monkeypatch):
    load = Load(monkeypatch, LIVE=2, SHORT=1, LONG=1, JOB=1)
    load.run_until(lambda: load.now > 10)
    shares = {priority: load.seconds[priority] / load.now for priority in GUARANTEED_SHARES}
    assert shares == pytest.approx(GUARANTEED_SHARES, abs=0.015)
    assert {request.priority for request in load.finished} == set(Priority)


def test_the_first_window_finishes_early_and_later_ones_are_batched(monkeypatch):
    load = Load(monkeypatch, LONG=16)
    load.run_until(lambda: load.finished)
    assert load.now < FIRST_BATCH_SECONDS + 0.2 and load.engine.status().encoder_runs < 5
    load.run_until(lambda: len(load.engine.scheduler.running) == 16 or load.now > 10)
    assert load.now < 10


@pytest.mark.parametrize("is_held", [True, False])
def test_beside_a_held_urgent_clip_other_work_decodes_first_and_never_waits(monkeypatch, is_held):
    load = Load(monkeypatch)
    urgent = load.submit(Priority.LIVE, TURN_ROWS)
    load.run_until(urgent.future.done)
    if not is_held:
        load.engine.release(urgent.clip)
    first, second = (load.submit(Priority.LONG, WINDOW_ROWS) for _ in range(2))
    load.run_until(first.future.done)
    assert load.engine.status().encoder_runs == (2 if is_held else 3)
    assert toy.run(load.engine, []) == [] and second.future.done()
