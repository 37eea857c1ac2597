"""What a Tune trial does: run one pack, and report each row."""

import time
from collections.abc import Mapping
from typing import Any

import ray
from ray import cloudpickle, tune

from raycl.orchestration.cache import CacheAddress

REPORT_EVERY = 1.0  # seconds between reports of progress


def run_trial(config: dict[str, Any], packs: list[bytes], cache: CacheAddress, needs_gpu: bool) -> None:
    """Packs come pickled one by one, so that a trial does not pay for reading the others."""
    import torch

    from raycl.engine import run_pack

    specs = cloudpickle.loads(packs[config["pack"]])
    # A trial that was given no GPU can still see them all, so torch is not the one to ask.
    share = config["gpu"] if ray.get_gpu_ids() else 0.0
    device = "cuda" if share and torch.cuda.is_available() else "cpu"
    if device == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.set_per_process_memory_fraction(0.9 * share)  # a batch that passes this is halved
    elif needs_gpu:
        raise RuntimeError("--device cuda: this worker's torch cannot use the GPU that Ray gave it")
    reported = time.monotonic()

    def progress(shares: Mapping[str, float]) -> None:
        nonlocal reported
        if time.monotonic() - reported > REPORT_EVERY:
            tune.report({"shares": shares})
            reported = time.monotonic()

    for row in run_pack(specs, cache.arrays(specs[0].cell.source), device=device, progress=progress):
        tune.report({"row": row | {"gpu_share": share}})
