"""A pack: runs on one data set, trained in one process."""

import gc
import logging
import time
import traceback
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from raycl import metrics
from raycl.data import Arrays
from raycl.engine import machine
from raycl.engine.checkpoints import Checkpoints
from raycl.engine.feed import Resident
from raycl.engine.run import Run
from raycl.engine.stages import Progress, Stages
from raycl.grouping import groups
from raycl.record import Row, record
from raycl.spec import RunSpec


def run_pack(
    specs: Sequence[RunSpec],
    arrays: Arrays,
    *,
    device: str = "cpu",
    batched: bool | None = None,
    progress: Progress = lambda shares: None,
) -> Iterator[Row]:
    """Train runs that share a source, and give each one's row as it ends. A run that raises has a failed row.

    By default runs train as batches on a GPU, and one after another on a CPU.
    """
    machine.keep_freed_memory()
    data = Resident(specs[0].cell.source, arrays, torch.device(device))
    pack = _Pack(specs, data, progress)
    batched = data.device.type == "cuda" if batched is None else batched
    for group in groups(specs, lambda spec: spec.cell.batch_id if batched else spec.first_task_id):
        if batched and group[0].cell.packable:
            yield from pack.attempt(group, batched=True)
        else:
            for spec in group:
                yield from pack.attempt([spec], batched=False)


class _Pack:
    def __init__(self, specs: Sequence[RunSpec], data: Resident, progress: Progress) -> None:
        self.data = data
        self.holds_much = data.device.type == "cuda"  # left by the last runs, or the last pack
        self.stages = Stages(specs, progress)
        self.provenance = {
            "device": data.device.type,
            "hardware": machine.hardware(data.device),
            "threads": machine.THREADS,
            "torch_version": str(torch.__version__),
            "numpy_version": np.__version__,
        }

    def attempt(self, specs: list[RunSpec], batched: bool) -> Iterator[Row]:
        """Train some runs. If a batch fails, as when memory runs out, its halves try, then each alone."""
        if self.holds_much:
            gc.collect()  # nets and batches are in reference cycles
        checkpoints = Checkpoints()
        provenance = self.provenance | {"engine": "batched" if batched else "alone"}
        runs, error = [], None
        try:
            with machine.configured():
                runs = self._train(specs, batched, checkpoints)
        except Exception:
            error = traceback.format_exc()  # handled below, once the traceback has let go of the tensors
        self.stages.release(() if error and batched else specs)
        self.holds_much = batched or bool(error) or any(run.net.weights.nbytes > 2**22 for run in runs)
        if error and batched:
            logging.getLogger("raycl").info("A batch of %d runs failed and is split:\n%s", len(specs), error)
            half = len(specs) // 2
            for part in filter(None, (specs[:half], specs[half:])):
                yield from self.attempt(part, batched=half > 0)
            return
        if error:
            yield record(specs[0], "failed", error=error, **provenance)
        for run in runs:
            yield record(run.spec, "diverged" if run.diverged else "done", **_outcome(run), **provenance)
            checkpoints.discard(run)

    def _train(self, specs: list[RunSpec], batched: bool, checkpoints: Checkpoints) -> list[Run]:
        runs = []
        for spec in specs:
            start = time.perf_counter()
            runs.append(run := checkpoints.started(spec, self.data))
            run.seconds["setup"] += time.perf_counter() - start
        while not all(run.finished for run in runs):
            self.stages.advance(runs, batched)
            checkpoints.offer([run for run in runs if not run.finished])
        return runs


def _outcome(run: Run) -> dict[str, Any]:
    x = run.feed.data.arrays.x_train
    return {
        "accuracy": None if run.diverged else metrics.accuracy(run.matrix),
        "pooled_accuracy": None
        if run.diverged
        else metrics.pooled_accuracy(run.matrix, [len(task.test) for task in run.tasks]),
        "forgetting": None if run.diverged else metrics.forgetting(run.matrix),
        "accuracy_matrix": run.matrix,
        "steps": run.steps,
        "seconds": sum(run.seconds.values()),
        "train_seconds": float(run.seconds["train"]),
        "test_seconds": float(run.seconds["test"]),
        # What the memory would take if it held its rows, as the data set stores them, with label and task.
        "memory_bytes": len(run.memory) * (x[0].nbytes + 8),
        "state_bytes": sum(tensor.nbytes for tensor in run.state.values()),
        "model_bytes": sum(tensor.nbytes for tensor in (run.net.weights, *run.net.statistics)),
    }
