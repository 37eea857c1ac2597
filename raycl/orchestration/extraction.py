"""Features computed by Ray tasks, on whatever CPUs or GPUs the cluster has."""

import functools
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import ray
from ray.exceptions import RayTaskError

from raycl.data.backbones import Features
from raycl.data.features import ImageShard, Shard
from raycl.errors import InputError

# Ray starts a new process for each GPU task, so such a task takes enough shards to be worth that.
SHARDS_A_GPU_TASK = 50
BYTES_A_TASK = 2**28
BYTES_AHEAD = 2**27  # of images in tasks that no worker is free for. Those make a cluster scale up
RETRIES = 10  # of a task whose worker dies


def on_cluster(
    weights: bytes | None, shards: Iterable[ImageShard], *, backbone: bytes, features: Features, gpu: bool
) -> Iterator[Shard]:
    """Shards are read only as workers are about to need them. `backbone` is pickled with its code."""
    task = ray.remote(_extract).options(num_cpus=1, num_gpus=int(gpu), max_retries=RETRIES)
    shared = [ray.put((backbone, features, weights))]
    del weights
    pending: dict[ray.ObjectRef, int] = {}  # the bytes of each task's images

    def finished(timeout: float | None) -> Iterator[Shard]:
        for ready in ray.wait(list(pending), timeout=timeout)[0]:
            del pending[ready]
            try:
                yield from ray.get(ready)
            except RayTaskError as error:
                raise error.cause if isinstance(error.cause, InputError) else error from None

    def ahead() -> int:
        workers = int(ray.cluster_resources().get("GPU" if gpu else "CPU", 0))
        return sum(list(pending.values())[workers:])

    try:
        for group, size in _groups(shards, SHARDS_A_GPU_TASK if gpu else 1):
            pending[task.remote(shared, group)] = size
            yield from finished(0)
            while ahead() >= BYTES_AHEAD:
                yield from finished(5)
        while pending:
            yield from finished(None)
    finally:
        for reference in pending:
            ray.cancel(reference)


def _groups(shards: Iterable[ImageShard], most: int) -> Iterator[tuple[list[ImageShard], int]]:
    group, size = [], 0
    for shard in shards:
        group.append(shard)
        size += shard[1].nbytes
        if len(group) == most or size >= BYTES_A_TASK:
            yield group, size
            group, size = [], 0
    if group:
        yield group, size


def _extract(shared: list[ray.ObjectRef], shards: list[ImageShard]) -> list[Shard]:
    from raycl.engine import machine

    machine.keep_freed_memory()
    with machine.configured():
        return [(number, _extractor(shared[0])(images)) for number, images in shards]


@functools.lru_cache(maxsize=1)
def _extractor(shared: ray.ObjectRef) -> Callable[[Any], np.ndarray]:
    import torch

    backbone, features, weights = ray.get(shared)
    device = "cuda" if ray.get_gpu_ids() and torch.cuda.is_available() else "cpu"
    try:
        return pickle.loads(backbone).extractor(features, weights, device)
    except ImportError as error:
        raise InputError(f"the worker on {ray.util.get_node_ip_address()} cannot run this: {error}") from None
