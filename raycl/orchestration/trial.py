"""What a Tune trial does: run one pack, and report each row."""

import re
import time
from collections.abc import Mapping
from typing import Any

import ray
from ray import cloudpickle, tune

from raycl.errors import InputError
from raycl.notices import DeviceLostError, Notice
from raycl.orchestration.cache import CacheAddress
from raycl.record import Row

REPORT_EVERY = 0.5  # seconds. A report waits for the driver, so quicker runs go several to a report.
_OUT_OF_MEMORY = re.compile(r"MemoryError|can't allocate memory|not enough memory|out of memory")


def run_trial(config: dict[str, Any], packs: list[bytes], cache: CacheAddress, needs_gpu: bool) -> None:
    """Packs come pickled one by one, so that a trial does not pay for reading the others."""
    slot, reporter = config["pack"], _Reporter()
    try:
        _run(packs[slot["number"]], slot["gpu"], slot["batched"], cache, needs_gpu, reporter)
    except DeviceLostError:
        reporter.send()
        tune.report({"lost_gpu": True})
        raise  # Tune ends this process, and the driver gives what is left to another
    except (InputError, ImportError) as error:  # every other pack would end the same way
        tune.report({"refusal": f"the worker on {ray.util.get_node_ip_address()} cannot run this: {error}"})
    reporter.send()


def _run(
    pack: bytes, share: float, batched: bool, cache: CacheAddress, needs_gpu: bool, reporter: "_Reporter"
) -> None:
    import torch

    from raycl.engine import run_pack

    specs = cloudpickle.loads(pack)
    # A trial that was given no GPU can still see them all, so torch is not the one to ask.
    share = share if ray.get_gpu_ids() else 0.0
    device = "cuda" if share and torch.cuda.is_available() else "cpu"
    if device == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.set_per_process_memory_fraction(0.9 * share)  # batches are sized to this
    elif needs_gpu:
        raise InputError("--device: cuda was asked for, but its torch cannot use the GPU that Ray gave it")
    tune.report({"started": True})  # from here on, a death may be a run's doing
    arrays, batched = cache.arrays(specs[0].cell.source), batched and device == "cuda"
    for row in run_pack(
        specs, arrays, device=device, batched=batched, progress=reporter.advance, notify=_tell
    ):
        if row["status"] == "failed" and _OUT_OF_MEMORY.search(row["error"].strip().splitlines()[-1]):
            reporter.send()
            raise MemoryError(row["error"])  # Tune ends this process, and the driver splits what is left
        reporter.finish(row | {"gpu_share": share})


def _tell(notice: Notice) -> None:
    tune.report({"notice": notice})


class _Reporter:
    def __init__(self) -> None:
        self._rows: list[Row] = []
        self._shares: dict[str, float] = {}
        self._sent = time.monotonic()

    def advance(self, shares: Mapping[str, float]) -> None:
        self._shares |= shares
        if time.monotonic() - self._sent > REPORT_EVERY:
            self.send()

    def finish(self, row: Row) -> None:
        self._rows.append(row)
        self._shares.pop(row["run_id"], None)
        if (row.get("seconds") or 0) > REPORT_EVERY or time.monotonic() - self._sent > REPORT_EVERY:
            self.send()

    def send(self) -> None:
        if self._rows or self._shares:
            # In a tuple, or Tune would flatten the shares and keep a column for each run.
            tune.report({"news": (self._shares, self._rows)})
        self._rows, self._shares, self._sent = [], {}, time.monotonic()
