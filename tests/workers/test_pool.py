"""Who gets which work, with processes that are only pretended."""

import asyncio
import itertools
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from asr import EngineCrashError, ModelError, OptionError, Settings
from asr.core.threads import Priority
from asr.workers import placement
from asr.workers.pool import Pool, Worker
from asr.workers.process import Place


class Machine:
    def __init__(self, monkeypatch, engines=2, unload_seconds=None):
        self.processes, self.broken = [], set()
        monkeypatch.setattr("asr.workers.pool.child_process", self.child_process)
        self.pool = Pool([Worker(n, Place(card=str(n)), self.load) for n in range(engines)], None, unload_seconds)

    @asynccontextmanager
    async def child_process(self, make_child, parent, place):
        ended = asyncio.get_running_loop().create_future()
        self.processes.append(link := SimpleNamespace(is_open=True, number=int(place.card), ended=ended))
        try:
            yield link, ended
        finally:
            link.is_open = False

    async def load(self, link):
        await asyncio.sleep(0)
        if link.number in self.broken:
            raise ModelError("the card has gone")

    def run(self, priority, until=None, is_poison=False):
        """Start work whose result is the number of the worker that finished it."""

        async def attempt(link, is_retry):
            for step in itertools.count():
                await asyncio.sleep(0)
                if is_poison and step == 2 and link.is_open:
                    link.is_open = False
                    link.ended.set_result("poisoned")
                if not link.is_open:
                    raise EngineCrashError("it died")
                if step > 5 and (until is None or until.is_set()):
                    return link.number

        return asyncio.create_task(self.pool.run(priority, attempt))


def test_work_goes_where_the_least_would_come_before_it(monkeypatch):
    async def scenario():
        machine, end = Machine(monkeypatch), asyncio.Event()
        await machine.pool.start()
        priorities = [Priority.JOB, Priority.SHORT, Priority.JOB, Priority.JOB, Priority.SHORT]
        held = [machine.run(priority, end) for priority in priorities]
        await asyncio.sleep(0)
        end.set()
        return await asyncio.gather(*held)

    # The last goes to the worker that has as much, but only jobs.
    assert asyncio.run(scenario()) == [0, 1, 0, 1, 0]


def test_poisonous_files_fail_alone_and_the_others_are_finished(monkeypatch):
    async def scenario():
        machine = Machine(monkeypatch)
        await machine.pool.start()
        work = [machine.run(Priority.SHORT, is_poison=index in (2, 6)) for index in range(10)]
        return machine, await asyncio.gather(*work, return_exceptions=True)

    machine, outcomes = asyncio.run(scenario())
    assert [index for index, each in enumerate(outcomes) if isinstance(each, EngineCrashError)] == [2, 6]
    assert [each.number for each in machine.processes].count(1) == 1, "the other worker never met them"
    assert machine.pool.restarts == 3


def test_work_moves_on_if_no_replacement_starts_and_fails_if_none_is_left(monkeypatch):
    async def scenario():
        machine, end = Machine(monkeypatch), asyncio.Event()
        await machine.pool.start()
        machine.broken = {0, 1}
        work = machine.run(Priority.SHORT, end)
        await asyncio.sleep(0)
        first, second = machine.processes
        first.is_open = False
        first.ended.set_result("killed")
        end.set()
        assert await work == 1 and machine.pool.is_alive
        second.is_open = False
        second.ended.set_result("killed")
        with pytest.raises(ModelError, match="no engine can start: the card has gone"):
            await machine.run(Priority.SHORT)
        assert not machine.pool.is_alive

    asyncio.run(scenario())


def test_workers_are_unloaded_only_while_there_is_no_work(monkeypatch):
    async def scenario():
        machine, end = Machine(monkeypatch, unload_seconds=0.01), asyncio.Event()
        await machine.pool.start()
        work = machine.run(Priority.JOB, end)
        await asyncio.sleep(0.05)
        assert [each.is_open for each in machine.processes] == [True, True]
        end.set()
        await work
        while any(each.is_open for each in machine.processes):
            await asyncio.sleep(0.01)
        assert machine.pool.is_alive and await machine.run(Priority.SHORT) == 0
        assert (len(machine.processes), machine.pool.restarts) == (4, 0)

    asyncio.run(asyncio.wait_for(scenario(), 30))


def test_threads_and_cores_are_shared_out(monkeypatch):
    monkeypatch.setattr(placement, "cores_by_location", lambda: [0, 4, 1, 5, 2, 6, 3, 7])
    monkeypatch.setattr(placement, "fast_and_slow_cores", lambda: (8, 0))
    placed = placement.place_engines(2, Settings(threads=5))
    assert [(place.cores, own.threads) for place, own in placed] == [((0, 4, 1, 5), 3), ((2, 6, 3, 7), 2)]
    with pytest.raises(OptionError, match="3 engines need at least as many threads"):
        placement.place_engines(3, Settings(threads=2))


@pytest.mark.parametrize(
    ("arguments", "available_gb", "engines"),
    [
        ([Settings(threads=7)], 60, 1),
        ([Settings(threads=16)], 60, 4),
        ([Settings(threads=16), True], 60, 8),
        ([Settings(threads=16), True], 5, 1),  # or none would have room for auto's models
        ([Settings(threads=16, memory_budget="7GB")], 60, 2),
        ([Settings(threads=16, exact=True)], 60, 1),
    ],
)
def test_the_default_follows_threads_and_memory(monkeypatch, arguments, available_gb, engines):
    monkeypatch.setattr("asr.core.memory.total_bytes", lambda: 64 * 10**9)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=available_gb * 10**9))
    assert placement.default_engines(*arguments) == engines


def test_each_visible_card_gets_an_engine(monkeypatch):
    def count_two(count):
        count._obj.value = 2
        return 0

    driver = SimpleNamespace(cuInit=lambda _: 0, cuDeviceGetCount=count_two)
    monkeypatch.setattr(placement, "ctypes", SimpleNamespace(**vars(placement.ctypes) | {"CDLL": lambda _: driver}))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,GPU-7b")
    settings = Settings(device="cuda")
    assert placement.default_engines(settings) == 2
    assert [place.card for place, _ in placement.place_engines(2, settings)] == ["5", "GPU-7b"]
    with pytest.raises(OptionError, match="3 engines need a GPU each, and this machine has 2"):
        placement.place_engines(3, settings)
