"""Features computed by Ray tasks, on whatever CPUs or GPUs the cluster has."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import ray

from raycl.data.features import Shard

if TYPE_CHECKING:
    from raycl.data.resnet50 import Extractor

# Ray starts a new process for each GPU task, so such a task takes enough shards to be worth that.
SHARDS_A_GPU_TASK = 50
RETRIES = 10  # of a task whose worker dies


def on_cluster(weights: bytes, shards: Iterable[Shard], *, size: int, gpu: bool) -> Iterator[Shard]:
    task = ray.remote(_extract).options(num_cpus=1, num_gpus=int(gpu), max_retries=RETRIES)
    shared, shards = [ray.put(weights)], iter(shards)
    pending = []
    while group := list(itertools.islice(shards, SHARDS_A_GPU_TASK if gpu else 1)):
        pending.append(task.remote(shared, size, group))
    try:
        while pending:
            ready, pending = ray.wait(pending)
            yield from ray.get(ready[0])
    finally:
        for reference in pending:
            ray.cancel(reference)


def _extract(weights: list[ray.ObjectRef], size: int, shards: list[Shard]) -> list[Shard]:
    from raycl.engine import machine

    machine.keep_freed_memory()
    with machine.configured():
        return list(_extractor(weights[0], size).each(shards))


@functools.lru_cache(maxsize=1)
def _extractor(weights: ray.ObjectRef, size: int) -> "Extractor":
    import torch

    from raycl.data.resnet50 import Extractor

    return Extractor(
        ray.get(weights), size, "cuda" if ray.get_gpu_ids() and torch.cuda.is_available() else "cpu"
    )
