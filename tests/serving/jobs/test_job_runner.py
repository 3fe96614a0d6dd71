"""Finding the item behind the crashes of earlier runs."""

import asyncio
from collections import Counter

from serving.jobs.runner import Job, JobRunner


class Names(Job):
    max_crashes = 3

    def __init__(self, earlier):
        self.earlier, self.running = Counter(earlier), set()
        self.beside, self.given_up = {}, {}

    def has_room(self, in_progress):
        return len(in_progress) < 3

    def earlier_crashes(self, item):
        return self.earlier[item]

    async def attempt(self, item):
        self.running.add(item)
        await asyncio.sleep(0)
        self.beside[item] = self.running - {item}
        await asyncio.sleep(0)
        self.running.remove(item)

    async def give_up(self, item, crashes):
        self.given_up[item] = crashes


def test_items_that_were_in_progress_at_a_crash_go_alone_until_they_are_given_up():
    job = Names({"once": 1, "twice": 2, "always": 3})
    asyncio.run(JobRunner().run(job, ["once", "twice", "always", "a", "b"]))
    assert job.beside == {"once": set(), "twice": set(), "a": {"b"}, "b": {"a"}}
    assert job.given_up == {"always": 3}
