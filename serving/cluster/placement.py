"""What each engine asks of a cluster."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from asr import OptionError, Settings


class Placement(NamedTuple):
    engines: int  # that the nodes have room for
    threads: int
    gpus: int  # for each engine: 0 or 1


def place(nodes: Sequence[Mapping[str, float]], settings: Settings) -> Placement:
    """Return one engine for each node, or with `cuda` for each GPU. `nodes` has their resources, under Ray's names."""
    counts = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in nodes]
    usable = [(cpus, gpus) for cpus, gpus in counts if cpus]
    needs_gpu = settings.required_device == "cuda"
    with_gpus = [(cpus, gpus) for cpus, gpus in usable if gpus]
    if needs_gpu and with_gpus:
        threads = settings.threads or min(max(1, cpus // gpus) for cpus, gpus in with_gpus)
        placement = Placement(sum(min(gpus, cpus // threads) for cpus, gpus in with_gpus), threads, gpus=1)
    elif not needs_gpu:
        threads = settings.threads or min((cpus for cpus, _ in usable), default=1)
        placement = Placement(sum(cpus // threads for cpus, _ in usable), threads, gpus=0)
    else:
        raise OptionError("no node of the Ray cluster has a GPU, and a CPU to go with it", "device")
    if not placement.engines:
        raise OptionError(f"no node of the Ray cluster has {threads} CPU(s) for an engine", "threads")
    return placement
