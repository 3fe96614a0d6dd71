"""A batch's files on a Ray cluster. Ray Data places the engines, hands out the work and replaces workers that die.

Workers only read audio. Transcripts come back to the command, which alone writes the output folder.
"""

import logging
import os
import pickle
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import ray
import ray.data
from ray.exceptions import RayError

import asr
from serving.cluster import checkpoints
from serving.cluster.placement import place
from serving.jobs.batch.inputs import BatchItem
from serving.jobs.batch.workers import LocalWorkers, Outcome, Recorder, has_room
from serving.jobs.runner import ITEMS_AT_ONCE

log = logging.getLogger("sayso")

CONNECT_SECONDS = 10
GROUPS_AT_ONCE = 2  # on each worker, so that the engine stays busy while a group's last file ends
FILES_A_GROUP = ITEMS_AT_ONCE // GROUPS_AT_ONCE

T = TypeVar("T")


@contextmanager
def connect(address: str, model: str | None, settings: asr.Settings) -> Iterator["RayWorkers"]:
    _check_address(address)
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
    def __init__(self, model: str | None, settings: asr.Settings) -> None:
        self._engines, threads, gpus = place([node["Resources"] for node in ray.nodes() if node["Alive"]], settings)
        self._needs: dict[str, Any] = {"num_cpus": threads, "num_gpus": gpus}
        source = os.path.abspath(model) if model and os.path.isdir(model) else model
        self._settings = replace(settings, threads=threads, device=settings.device if gpus else "cpu")
        self._checkpoint_folder = checkpoints.start_folder()
        # The model is loaded on a worker, since this machine may have neither the files nor the memory.
        describe = ray.remote(max_calls=1, **self._needs)(_describe)
        self.model: asr.ModelInfo = _unless_error(ray.get(describe.remote(source, self._settings)))
        log.info("Model %s, %s, %d engines of %d threads", self.model.name, self.model.backend, self._engines, threads)

    def run(self, items: Iterable[BatchItem], options: asr.Options, record: Recorder) -> None:
        _quieten_ray_data()
        groups = [{"items": pickle.dumps(group)} for group in _groups(items)]
        if not groups:
            return
        pool = ray.data.ActorPoolStrategy(
            min_size=1,
            initial_size=min(self._engines, len(groups)),
            max_size=len(groups),  # so that nodes which join later are used
            max_tasks_in_flight_per_actor=GROUPS_AT_ONCE,
            max_concurrent_calls_per_actor=GROUPS_AT_ONCE,
            enable_true_multi_threading=True,
        )
        answers = ray.data.from_items(groups, override_num_blocks=len(groups)).map(
            RayEngine,  # type: ignore[arg-type]
            fn_constructor_args=(self.model.name, self._settings, options, self._checkpoint_folder),
            compute=pool,
            **self._needs,
        )
        for block in answers.iter_batches(batch_size=None, prefetch_batches=0):  # as each ends, with none held back
            for answer in block["outcomes"]:
                for item, outcome in _unless_error(pickle.loads(answer)):
                    record(item, outcome)


class RayEngine(LocalWorkers):
    """Lives on a node for the whole job. It is a local run's workers, with checkpoints that reach the command."""

    def __init__(self, model: str, settings: asr.Settings, options: asr.Options, checkpoint_folder: Any) -> None:
        super().__init__(asr.Engines(model, settings, engines=1))
        self._options, self._checkpoint_folder = options, checkpoint_folder

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        outcomes: list[tuple[BatchItem, Outcome]] = []
        try:
            self.run(pickle.loads(row["items"]), self._options, lambda *ended: outcomes.append(ended))
        except asr.SaysoError as error:
            return {"outcomes": pickle.dumps(error)}
        return {"outcomes": pickle.dumps(outcomes)}

    def _transcribe(self, item: BatchItem, path: Path, options: asr.Options) -> Outcome:
        assert item.checkpoint
        with checkpoints.mirrored(self._checkpoint_folder, item.checkpoint) as copy:
            return super()._transcribe(replace(item, checkpoint=copy), path, options)


def _check_address(address: str) -> None:
    """Given "local", Ray would start a cluster with its own defaults. It blames a wrong port on a missing token."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise asr.OptionError(f"--ray takes auto, or HOST:PORT as ray start prints it, not {address!r}", "ray")
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise asr.OptionError(f"no Ray cluster answers at {address}: {error}", "ray") from error


def _describe(model: str | None, settings: asr.Settings) -> asr.ModelInfo | asr.SaysoError:
    try:
        with asr.Transcriber(model, settings) as transcriber:
            return transcriber.speech_model()
    except asr.SaysoError as error:
        return error


def _unless_error(answer: T | asr.SaysoError) -> T:
    """Return a worker's answer, or raise it. Workers return errors, because Ray wraps a raised one in its traceback."""
    if isinstance(answer, asr.SaysoError):
        raise answer
    return answer


def _groups(items: Iterable[BatchItem]) -> Iterator[list[BatchItem]]:
    group: list[BatchItem] = []
    for item in items:
        if not has_room(group, FILES_A_GROUP):
            yield group
            group = []
        group.append(item)
    if group:
        yield group


def _quieten_ray_data() -> None:
    ray.data.DataContext.get_current().enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
