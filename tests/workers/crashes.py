"""Making worker processes die."""

import os

import psutil


class Poison(str):
    """A recording's name that ends any process which receives it."""

    def __reduce__(self):
        return os._exit, (9,)


def workers_of(pid: int) -> list[psutil.Process]:
    """The processes below this one that hold an engine. multiprocessing's own have one thread."""
    described = [each.as_dict(["num_threads", "pid"]) for each in psutil.Process(pid).children(recursive=True)]
    return [psutil.Process(each["pid"]) for each in described if (each["num_threads"] or 0) > 2]
