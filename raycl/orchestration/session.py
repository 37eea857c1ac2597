"""Starting a private Ray, or joining one."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import ray
from ray._private import ray_constants
from ray._private.accelerators.nvidia_gpu import NvidiaGPUAcceleratorManager
from ray._private.node import Node

from raycl.errors import InputError
from raycl.orchestration.runner import local_gpus

QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}

# Read by the processes that Ray starts.
EMBEDDED_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # take 127.0.0.1 as the node's address, and listen only there
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
}


def cluster_address(address: str | None) -> str | None:
    """The running Ray to use, if any. A job's driver is told of its cluster by RAY_ADDRESS."""
    address = address or os.environ.get("RAY_ADDRESS")
    if address and "://" in address:
        raise InputError(
            f"--address: expected HOST:PORT of a cluster that this machine is part of, or auto, not {address}"
        )
    return None if address == "local" else address


def embedded_gpus(device: str) -> int:
    """Importing torch takes seconds, so it is asked only if there is a GPU or one is required."""
    if device == "auto" and not NvidiaGPUAcceleratorManager.get_current_node_num_accelerators():
        return 0
    return local_gpus(device)


@contextmanager
def embedded(gpus: int) -> Iterator[None]:
    """A Ray of our own that listens on loopback and calls nothing outside.

    Ray has no switch for its probe of cloud metadata addresses. The probe and the usage report both live in
    the dashboard's process, which starts even with `include_dashboard=False`; so that process is not started.
    """
    with (
        patch.dict(os.environ, EMBEDDED_ENVIRONMENT),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),  # read from the environment on import
        patch.object(Node, "start_api_server", lambda self, **_: None),
    ):
        ray.init(address="local", num_gpus=gpus, include_dashboard=False, **QUIET)
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def joined(address: str) -> Iterator[None]:
    try:
        ray.init(address=address, **QUIET)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"--address: cannot join a Ray cluster at {address}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()
