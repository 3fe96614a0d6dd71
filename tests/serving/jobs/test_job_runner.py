"""Finding the item behind a crash, with an engine that dies under all that is in progress."""

import asyncio
from collections import Counter

from serving.jobs.runner import CrashError, Job, JobRunner


class Engine:
    def __init__(self):
        self.crashes = 0

    async def run(self, name):
        crashes_before = self.crashes
        await asyncio.sleep(0)
        self.crashes += name.startswith("bad") and self.crashes == crashes_before
        for _ in range(5):
            await asyncio.sleep(0)
        if self.crashes != crashes_before:
            raise CrashError


class Names(Job):
    max_crashes = 3

    def __init__(self, engine, earlier=()):
        self.engine, self.earlier = engine, Counter(earlier)
        self.finished, self.given_up = [], {}

    def has_room(self, in_progress):
        return len(in_progress) < 4

    def earlier_crashes(self, item):
        return self.earlier[item]

    async def attempt(self, item):
        await self.engine.run(item)
        self.finished.append(item)

    async def give_up(self, item, crashes, last):
        self.given_up[item] = crashes


def test_only_the_items_that_crash_are_given_up_also_among_jobs_that_share_an_engine():
    engine, runner = Engine(), JobRunner()
    names = [f"{'bad' if index % 3 == 1 else 'good'}-{index:02}" for index in range(20)]
    jobs = Names(engine), Names(engine)

    async def run_both():
        await asyncio.gather(runner.run(jobs[0], names[:10]), runner.run(jobs[1], names[10:]))

    asyncio.run(run_both())
    assert sorted(jobs[0].finished + jobs[1].finished) == [name for name in names if name.startswith("good")]
    assert jobs[0].given_up | jobs[1].given_up == {name: 3 for name in names if name.startswith("bad")}


def test_crashes_before_a_restart_count():
    job = Names(engine := Engine(), {"bad-0": 2, "bad-1": 3, "good": 2})
    asyncio.run(JobRunner().run(job, ["bad-0", "bad-1", "good"]))
    assert (job.finished, job.given_up, engine.crashes) == (["good"], {"bad-0": 3, "bad-1": 3}, 1)
