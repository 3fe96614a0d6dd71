"""A real Ray cluster on this machine, which contacts no address but 127.0.0.1."""

import os
import tempfile
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import psutil

ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system. Else Ray finds its address by dialling a public one
    "RAY_USAGE_STATS_ENABLED": "0",
}
# With the dashboard and the statistics off, Ray still starts a server that asks cloud metadata addresses where it is.
# Its search for accelerators may ask them too. Neither has a switch.
LEFT_OUT = {
    "ray._private.node.Node.start_api_server": None,
    "ray._private.resource_and_label_spec.ResourceAndLabelSpec._get_current_node_accelerator": (None, 0),
}


@contextmanager
def local_cluster(workers: int = 2):
    """A head with no CPU, and worker nodes with one each. Processes started meanwhile inherit the environment."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True))
        stack.enter_context(patch.dict(os.environ, ENVIRONMENT | {"RAY_TMPDIR": folder}))
        from ray._private import ray_constants
        from ray.cluster_utils import Cluster

        assert not ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported before its environment was set"
        for name, value in LEFT_OUT.items():
            stack.enter_context(patch(name, return_value=value))
        cluster = Cluster(enable_token_auth=False)
        stack.callback(cluster.shutdown)
        node = {"node_ip_address": "127.0.0.1", "include_dashboard": False, "include_log_monitor": False}
        cluster.add_node(num_cpus=0, no_monitor=True, **node)
        for _ in range(workers):
            cluster.add_node(num_cpus=1, **node)
        yield cluster


def engines(node) -> list[psutil.Process]:
    """The node's processes that hold an engine."""
    [raylet] = node.all_processes["raylet"]
    children = psutil.Process(raylet.process.pid).children(recursive=True)
    described = [(child, child.as_dict(["cmdline"])["cmdline"] or []) for child in children]
    return [child for child, command in described if "Engine" in " ".join(command)]
