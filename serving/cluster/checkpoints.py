"""Checkpoints on a cluster. A worker keeps its own copy, and sends it now and then to the command's output folder."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from asr.utils import write_atomically

SEND_SECONDS = 5


class CheckpointFolder:
    """An actor on the command's node, so that the output folder need not be shared."""

    def read(self, path: Path) -> bytes:
        return path.read_bytes() if path.exists() else b""

    def write(self, path: Path, content: bytes) -> None:
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, [content], opener=lambda name, flags: os.open(name, flags, 0o600))


def start_folder() -> Any:
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return ray.remote(CheckpointFolder).options(num_cpus=0, max_restarts=-1, scheduling_strategy=here).remote()


@contextmanager
def mirrored(folder: Any, path: Path) -> Iterator[Path]:
    """Yield a file on this node that stands for `path` on the command's. A failure to copy it only costs time."""
    ended = threading.Event()

    def keep_sending(copy: Path) -> None:
        while not ended.wait(SEND_SECONDS):
            with suppress(RayError, OSError):
                if content := copy.read_bytes():
                    ray.get(folder.write.remote(path, content))

    with tempfile.TemporaryDirectory(prefix="sayso-", ignore_cleanup_errors=True) as scratch:
        copy = Path(scratch, "checkpoint")
        with suppress(RayError, OSError):
            copy.write_bytes(ray.get(folder.read.remote(path)))
        sending = threading.Thread(target=keep_sending, args=[copy], name="sayso-checkpoint", daemon=True)
        sending.start()
        try:
            yield copy
        finally:
            ended.set()
            sending.join()  # or a late copy could come after the command has deleted the file
