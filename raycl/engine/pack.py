"""A pack: runs on one data set, trained in one process."""

import logging
import time
import traceback
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from raycl import metrics
from raycl.data import Arrays
from raycl.engine import machine
from raycl.engine.checkpoints import Checkpoints
from raycl.engine.feed import Resident
from raycl.engine.run import Run
from raycl.engine.schedule import Schedule
from raycl.engine.together import Together
from raycl.engine.training import Alone, train
from raycl.grouping import groups
from raycl.record import Row, record
from raycl.spec import RunSpec

# Hears, now and then, what share of each of some runs is done.
Progress = Callable[[dict[str, float]], None]


def run_pack(
    specs: Sequence[RunSpec],
    arrays: Arrays,
    *,
    device: str = "cpu",
    batched: bool | None = None,
    threads: int = 1,
    progress: Progress = lambda shares: None,
) -> Iterator[Row]:
    """Train runs that share a source, and give each one's row as it ends. A run that raises has a failed row.

    By default runs train as batches on a GPU, and one after another on a CPU.
    """
    machine.keep_freed_memory()
    data = Resident(specs[0].cell.source, arrays, torch.device(device))
    pack = _Pack(specs, data, threads, progress)
    batched = data.device.type == "cuda" if batched is None else batched
    for group in groups(specs, lambda spec: spec.cell.batch_id if batched else spec.first_task_id):
        if batched and group[0].cell.method.packable:
            yield from pack.attempt(group, batched=True)
        else:
            for spec in group:
                yield from pack.attempt([spec], batched=False)


class _Pack:
    def __init__(self, specs: Sequence[RunSpec], data: Resident, threads: int, progress: Progress) -> None:
        self.data, self.threads, self.progress = data, threads, progress
        self.waiting = Counter(spec.first_task_id for spec in specs)
        self.first_tasks: dict[Hashable, Any] = {}  # trained first tasks that a waiting run can adopt
        self.trainers: dict[Hashable, Together] = {}
        self.provenance = {
            "device": data.device.type,
            "hardware": machine.hardware(data.device),
            "threads": threads,
            "torch_version": str(torch.__version__),
            "numpy_version": np.__version__,
        }

    def attempt(self, specs: list[RunSpec], batched: bool) -> Iterator[Row]:
        """Train some runs. If a batch fails, as when memory runs out, its halves try, then each alone."""
        checkpoints = Checkpoints()
        provenance = self.provenance | {"engine": "batched" if batched else "alone"}
        runs, error = [], None
        try:
            with machine.configured(self.threads):
                runs = self._train(specs, batched, checkpoints)
        except Exception:
            error = traceback.format_exc()  # handled below, once the traceback has let go of the tensors
        self.trainers = {}
        if error and batched:
            logging.getLogger("raycl").info("A batch of %d runs failed and is split:\n%s", len(specs), error)
            half = len(specs) // 2
            for part in filter(None, (specs[:half], specs[half:])):
                yield from self.attempt(part, batched=half > 0)
            return
        for spec in specs:
            self.waiting[spec.first_task_id] -= 1
            if not self.waiting[spec.first_task_id]:
                self.first_tasks.pop(spec.first_task_id, None)
        if error:
            yield record(specs[0], "failed", error=error, **provenance)
        for run in runs:
            yield record(run.spec, "diverged" if run.diverged else "done", **_outcome(run), **provenance)
            checkpoints.discard(run)

    def _train(self, specs: list[RunSpec], batched: bool, checkpoints: Checkpoints) -> list[Run]:
        runs = []
        for spec in specs:
            start = time.perf_counter()
            runs.append(run := Run(spec, self.data))
            checkpoints.resume(run)
            run.seconds["setup"] += time.perf_counter() - start
        while active := [run for run in runs if not run.finished]:
            stage = min(run.stage for run in active)
            self._stage([run for run in active if run.stage == stage], batched)
            checkpoints.offer([run for run in active if not run.finished])
        return runs

    def _stage(self, runs: list[Run], batched: bool) -> None:
        """Take runs that are at the same task through it."""
        schedules = {}
        for run in runs:
            with run.timing("train"):
                schedules[run] = run.start_task()
        # Of runs that differ only in what happens after the first task, one trains it and the rest adopt it.
        leaders = runs
        if runs[0].stage == 0:
            families = groups(runs, lambda run: run.spec.first_task_id)
            leaders = [first for first, *_ in families if first.spec.first_task_id not in self.first_tasks]

        kept, self.trainers = self.trainers, {}
        for group in groups(leaders, lambda run: schedules[run].shape):
            self._steps(group, [schedules[run] for run in group], kept if batched else None)

        if runs[0].stage == 0:
            for run in leaders:
                if self.waiting[run.spec.first_task_id] > 1:
                    self.first_tasks[run.spec.first_task_id] = run.learned()
            for run in set(runs) - set(leaders):
                run.adopt(self.first_tasks[run.spec.first_task_id])
        for run in runs:
            run.end_task(schedules[run])
        self._advance(runs, 0)

    def _steps(
        self, runs: list[Run], schedules: list[Schedule], kept: dict[Hashable, Together] | None
    ) -> None:
        start, advance = time.perf_counter(), partial(self._advance, runs)
        if kept is None:
            train(Alone(runs[0]), schedules, advance)
        else:
            key = tuple(runs), tuple((name, tensor.shape) for name, tensor in runs[0].state.items())
            trainer = self.trainers[key] = kept.pop(key, None) or Together(runs)
            with trainer.holding():
                train(trainer, schedules, advance)
        if self.data.device.type == "cuda":
            torch.cuda.synchronize()
        for run in runs:
            run.seconds["train"] += (time.perf_counter() - start) / len(runs)

    def _advance(self, runs: list[Run], share_of_task: float) -> None:
        self.progress({run.spec.id: (run.stage + share_of_task) / len(run.stages) for run in runs})


def _outcome(run: Run) -> dict[str, Any]:
    x = run.feed.data.arrays.x_train
    return {
        "accuracy": None if run.diverged else metrics.accuracy(run.matrix),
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
