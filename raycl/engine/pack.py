"""A pack: runs on one data set, trained in one process. It falls back from shortcuts to the plain way."""

import gc
import math
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from raycl.data import Arrays
from raycl.engine import checkpoints, machine
from raycl.engine.contract import ShortcutError, first_line, named
from raycl.engine.feed import Resident
from raycl.engine.first_tasks import FirstTasks
from raycl.engine.footprint import runs_that_fit
from raycl.engine.graphs import CaptureError, WrongReplayError
from raycl.engine.lanes import share_frozen
from raycl.engine.loop import Progress, silent
from raycl.engine.python_state import isolated
from raycl.engine.rules import unproven
from raycl.engine.run import Run
from raycl.engine.shortcuts import Shortcuts
from raycl.grouping import groups
from raycl.notices import DeviceLostError, Notice, Notices
from raycl.record import Row, record
from raycl.spec import RunSpec

OUT_OF_MEMORY = Notice("memory", "A batch of runs did not fit in memory. They go on in smaller batches.")


def run_pack(
    specs: Sequence[RunSpec],
    arrays: Arrays,
    *,
    device: str = "cpu",
    batched: bool | None = None,
    progress: Progress = silent,
    notify: Callable[[Notice], None] | None = None,
) -> Iterator[Row]:
    """Train runs that share a source, and give each one's row as it ends.

    By default runs train as batches on a GPU, and one after another on a CPU. A run has a failed row only if
    it raises on its own. `DeviceLostError` means that the runs without a row need a new process.
    """
    machine.keep_freed_memory()
    batched = device == "cuda" if batched is None else batched
    pack = _Pack(specs, arrays, device, batched, progress, notify or Notices())
    for group in groups(specs, lambda spec: spec.cell.batch_id if batched else spec.first_task_id):
        yield from pack.run(group, pack.batch_size(group))


class _Pack:
    def __init__(
        self,
        specs: Sequence[RunSpec],
        arrays: Arrays,
        device: str,
        batched: bool,
        progress: Progress,
        notify: Callable[[Notice], None],
    ) -> None:
        self._specs, self._device, self._batched = specs, device, batched
        self._progress, self._notify = progress, notify
        self._data = Resident(specs[0].cell.source, arrays, machine.placement(device))
        self._first_tasks = FirstTasks(specs)
        self._unbatched: set[str] = set()  # the ids of runs with a part that has lost that shortcut
        self._holds_much = device == "cuda"  # left by the last runs, or the last pack
        self._provenance = {
            "device": device,
            "hardware": machine.hardware(device),
            "threads": machine.THREADS,
            "torch_version": str(torch.__version__),
            "numpy_version": np.__version__,
        }

    def batch_size(self, specs: list[RunSpec]) -> int:
        if self._device == "cpu" or not self._batched:
            return len(specs)
        self._collect()
        return runs_that_fit(specs, machine.free_gpu_bytes())

    def run(self, specs: list[RunSpec], most: int) -> Iterator[Row]:
        """Train runs in even batches of at most so many, and then those that cannot be batched."""
        batchable = [spec for spec in specs if most and self._may_batch(spec)]
        rest = [spec for spec in specs if not (most and self._may_batch(spec))]
        count = math.ceil(len(batchable) / max(most, 1))
        for number in range(count):
            batch = batchable[len(batchable) * number // count : len(batchable) * (number + 1) // count]
            yield from (
                self._attempt(batch, True) if all(map(self._may_batch, batch)) else self.run(batch, most)
            )
        for spec in rest:
            yield from self._attempt([spec], batched=False)

    def _attempt(self, specs: list[RunSpec], batched: bool) -> Iterator[Row]:
        self._collect()
        try:
            with machine.configured(), isolated(part for spec in specs for part in unproven(spec.cell)):
                runs = self._train(specs, batched)
        except _CallerError as error:
            raise error.args[0] from None
        except (Exception, SystemExit) as error:
            if isinstance(error, SystemExit) and not any(unproven(spec.cell) for spec in specs):
                raise  # from a signal's handler, then
            self._holds_much = True
            recovery = self._recovery(error, specs, batched)
        else:
            self._first_tasks.leave(specs)
            self._holds_much = batched or any(run.net.weights.nbytes > 2**22 for run in runs)
            for run in runs:
                yield record(
                    run.spec, "diverged" if run.diverged else "done", **_outcome(run), **self._provenance
                )
                checkpoints.discard(run.spec)
            return
        yield from recovery  # only now, when the traceback has let go of the tensors

    def _train(self, specs: list[RunSpec], batched: bool) -> list[Run]:
        runs: list[Run] = []
        for spec in specs:
            start = time.perf_counter()
            runs.append(run := checkpoints.started(spec, self._data, self._first_tasks.method_for(spec)))
            share_frozen(run, runs[0])
            run.seconds["setup"] += time.perf_counter() - start
        saver = checkpoints.Saver(self._notify)
        with Shortcuts(runs, self._first_tasks, batched, graphs=self._device == "cuda") as shortcuts:
            while not shortcuts.finished:
                shortcuts.advance(self._report)
                saver.offer([run for run in runs if not run.finished])
        return runs

    def _recovery(self, error: BaseException, specs: list[RunSpec], batched: bool) -> Iterator[Row]:
        """The rows of runs whose attempt raised. Nothing is trained until they are asked for."""
        lost = self._device == "cuda" and (isinstance(error, CaptureError) or not machine.gpu_works())
        if not batched and not isinstance(error, ShortcutError):
            text = "".join(traceback.format_exception(error))
            return self._failed(specs[0], text, first_line(error) if lost else None)
        if lost or isinstance(error, WrongReplayError):
            self._batched = False
            self._first_tasks.forget()
            for spec in specs:
                checkpoints.discard(spec)
            cause = error if isinstance(error, CaptureError | WrongReplayError) else None
            why = cause or f"a batch broke its CUDA context ({first_line(error.__cause__ or error)})"
            self._notify(Notice("gpu", f"On this GPU, {why}. Runs go on one at a time, which is slower."))
            if lost:
                raise DeviceLostError(str(why))
            return self.run(specs, 0)
        if isinstance(error, ShortcutError):
            return self._explained(self.run(specs, len(specs)), self._withdraw(error))
        if isinstance(error, torch.OutOfMemoryError | MemoryError):
            self._notify(OUT_OF_MEMORY)
        return self.run(specs, len(specs) // 2)  # if one run is to blame, it ends up alone

    def _failed(self, spec: RunSpec, error: str, broke_gpu: str | None) -> Iterator[Row]:
        self._first_tasks.leave([spec])
        yield record(spec, "failed", error=error, engine="alone", **self._provenance)
        if broke_gpu:
            raise DeviceLostError(broke_gpu)

    def _withdraw(self, error: ShortcutError) -> Notice:
        """Take the shortcuts away from every run that has one of the parts to blame."""
        kinds = {type(part) for part in error.parts}
        specs = [
            spec for spec in self._specs if any(type(part) in kinds for part in spec.cell.parts.values())
        ]
        self._first_tasks.leave(specs)
        if not error.may_batch:
            self._unbatched |= {spec.id for spec in specs}
        names = " with ".join(map(named, error.parts))
        loss = "cannot share a first task" if error.may_batch else "trains one whole run at a time"
        return Notice(names, f"{names} {loss}, because {error}. That is slower, and changes no result.")

    def _explained(self, rows: Iterator[Row], notice: Notice) -> Iterator[Row]:
        """A plug-in that fails the plain way too has lost nothing, and its error says more."""
        for row in rows:
            if row["status"] != "failed":
                self._notify(notice)
            yield row

    def _may_batch(self, spec: RunSpec) -> bool:
        return self._batched and spec.cell.packable and spec.id not in self._unbatched

    def _collect(self) -> None:
        if self._holds_much:
            gc.collect()  # modules and trainers are in reference cycles
        self._holds_much = False

    def _report(self, shares: dict[str, float]) -> None:
        try:
            self._progress(shares)
        except (Exception, SystemExit) as error:  # Tune stops a trial by raising here
            raise _CallerError(error) from None


class _CallerError(BaseException):
    """Carries an error that no run is to blame for."""


def _outcome(run: Run) -> dict[str, Any]:
    net, row_bytes = run.net, run.feed.data.arrays.x_train[0].nbytes
    scores = {} if run.diverged else run.scores.columns(run.tasks, run.feed.data.arrays.y_test)
    return (
        dict.fromkeys(("accuracy", "pooled_accuracy", "forgetting"))
        | scores
        | {
            "accuracy_matrix": run.matrix,
            "steps": run.steps,
            "seconds": sum(run.seconds.values()),
            "train_seconds": float(run.seconds["train"]),
            "test_seconds": float(run.seconds["test"]),
            # What the memory would take if it held its rows as the data set does, with label and task.
            "memory_bytes": len(run.memory) * (row_bytes + 8),
            "state_bytes": sum(tensor.nbytes for tensor in run.state.values()),
            "model_bytes": sum(t.nbytes for t in (net.weights, *net.layout.buffers, *net.layout.frozen)),
            "engine": "batched" if run.batch_runs else "alone",
            "batch_runs": max(run.batch_runs, 1),
        }
    )
