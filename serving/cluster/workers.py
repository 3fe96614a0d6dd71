"""A batch's files on a Ray cluster. Ray Data places the engines, hands out the work and replaces workers that die.

Workers only read audio. Transcripts come back to the command, which alone writes the output folder.
"""

import logging
import os
import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import ray
import ray.data
from ray.exceptions import RayError

import asr
from serving.jobs.batch.work import FILES_AT_ONCE, LocalWorkers, Outcome, Recorder, Task, has_room

log = logging.getLogger("sayso")

GROUPS_AT_ONCE = 2  # on each worker, so that the engine stays busy while a group's last file ends
FILES_A_GROUP = FILES_AT_ONCE // GROUPS_AT_ONCE

T = TypeVar("T")


@contextmanager
def connect(address: str, model: str, settings: asr.Settings) -> Iterator["RayWorkers"]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")  # or every run prints an error that is none
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError, RayError) as error:
        raise asr.OptionError(f"cannot join the Ray cluster at {address}: {error}", "ray") from error
    try:
        yield RayWorkers(model, settings)
    except RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise asr.SaysoError(f"the Ray cluster failed: {cause} Run the same command to go on") from error
    finally:
        ray.shutdown()


class RayWorkers:
    def __init__(self, model: str, settings: asr.Settings) -> None:
        cores = [count for node in ray.nodes() if node["Alive"] and (count := int(node["Resources"].get("CPU", 0)))]
        self._threads = settings.threads or min(cores, default=1)
        self._engines = sum(count // self._threads for count in cores)
        if not self._engines:
            raise asr.OptionError(f"no node of the Ray cluster has {self._threads} CPU(s) for an engine", "threads")
        self._source = os.path.abspath(model) if os.path.isdir(model) else model
        self._settings = replace(settings, threads=self._threads)
        # The model is loaded on a worker, since this machine may have neither the files nor the memory.
        describe = ray.remote(num_cpus=self._threads, max_calls=1)(_describe)
        self.model: asr.ModelInfo = _unless_error(ray.get(describe.remote(self._source, self._settings)))
        log.info("Model %s, %s, %d engines of %d threads", model, self.model.backend, self._engines, self._threads)

    def run(self, tasks: Iterable[Task], options: asr.Options, record: Recorder) -> None:
        _quieten_ray_data()
        groups = [{"tasks": pickle.dumps(group)} for group in _groups(tasks)]
        pool = ray.data.ActorPoolStrategy(
            min_size=1,
            initial_size=min(self._engines, len(groups)),
            max_size=len(groups),  # so that nodes which join later are used
            max_tasks_in_flight_per_actor=GROUPS_AT_ONCE,
            max_concurrent_calls_per_actor=GROUPS_AT_ONCE,
            enable_true_multi_threading=True,
        )
        answers = ray.data.from_items(groups, override_num_blocks=len(groups)).map(
            Engine,  # type: ignore[arg-type]
            fn_constructor_args=(self._source, self._settings, options),
            compute=pool,
            num_cpus=self._threads,
        )
        for block in answers.iter_batches(batch_size=None, prefetch_batches=0):  # as each ends, with none held back
            for answer in block["outcomes"]:
                for task, outcome in _unless_error(pickle.loads(answer)):
                    record(task, outcome)


class Engine:
    """Lives on a worker for the whole job."""

    def __init__(self, model: str, settings: asr.Settings, options: asr.Options) -> None:
        self._workers = LocalWorkers(asr.Transcriber(model, settings))
        self._options = options

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        outcomes: list[tuple[Task, Outcome]] = []
        try:
            self._workers.run(pickle.loads(row["tasks"]), self._options, lambda *ended: outcomes.append(ended))
        except asr.SaysoError as error:
            return {"outcomes": pickle.dumps(error)}
        return {"outcomes": pickle.dumps(outcomes)}


def _describe(model: str, settings: asr.Settings) -> asr.ModelInfo | asr.SaysoError:
    try:
        with asr.Transcriber(model, settings) as transcriber:
            return LocalWorkers(transcriber).model
    except asr.SaysoError as error:
        return error


def _unless_error(answer: T | asr.SaysoError) -> T:
    """Workers return the errors meant for the user, because Ray wraps a raised one in its traceback."""
    if isinstance(answer, asr.SaysoError):
        raise answer
    return answer


def _groups(tasks: Iterable[Task]) -> Iterator[list[Task]]:
    group: list[Task] = []
    for task in tasks:
        if not has_room(group, FILES_A_GROUP):
            yield group
            group = []
        group.append(task)
    yield group


def _quieten_ray_data() -> None:
    ray.data.DataContext.get_current().enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
