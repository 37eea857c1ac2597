"""Taking runs through their tasks, alone or in batches."""

import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any

import torch

from raycl.engine.contract import LossShapeError, shape_error
from raycl.engine.run import Run
from raycl.engine.schedule import Schedule
from raycl.engine.together import Together
from raycl.engine.training import Alone, train
from raycl.grouping import groups
from raycl.spec import RunSpec

# Hears, now and then, what share of each of some runs is done.
Progress = Callable[[dict[str, float]], None]


class Stages:
    """Of runs that differ only in what happens after the first task, one trains it and the rest adopt it."""

    def __init__(self, specs: Iterable[RunSpec], progress: Progress = lambda shares: None) -> None:
        self._progress = progress
        self._waiting = Counter(spec.first_task_id for spec in specs)
        self._first_tasks: dict[Hashable, Any] = {}
        self._trainers: dict[Hashable, Together] = {}

    def advance(self, runs: list[Run], batched: bool) -> None:
        """Take the runs that are furthest behind through their next task. Batched runs share a `batch_id`."""
        stage = min(run.stage for run in runs if not run.finished)
        runs = [run for run in runs if not run.finished and run.stage == stage]
        schedules = {}
        for run in runs:
            with run.timing("train"):
                schedules[run] = run.start_task()
        leaders = runs
        if stage == 0:
            families = groups(runs, lambda run: run.spec.first_task_id)
            leaders = [first for first, *_ in families if first.spec.first_task_id not in self._first_tasks]

        kept, self._trainers = self._trainers, {}
        for group in groups(
            leaders, lambda run: (schedules[run].shape, _state_shapes(run)) if batched else run
        ):
            self._steps(group, [schedules[run] for run in group], kept if batched else None)

        if stage == 0:
            for run in leaders:
                if self._waiting[run.spec.first_task_id] > 1:
                    self._first_tasks[run.spec.first_task_id] = run.learned()
            for run in set(runs) - set(leaders):
                run.adopt(self._first_tasks[run.spec.first_task_id])
        for run in runs:
            run.end_task(schedules[run])
        self._report(runs, 0)

    def release(self, ended: Iterable[RunSpec]) -> None:
        """Let go of the batches' tensors, and of first tasks that no run waits for."""
        self._trainers = {}
        for spec in ended:
            self._waiting[spec.first_task_id] -= 1
            if not self._waiting[spec.first_task_id]:
                self._first_tasks.pop(spec.first_task_id, None)

    def _steps(
        self, runs: list[Run], schedules: list[Schedule], kept: dict[Hashable, Together] | None
    ) -> None:
        if not schedules[0].steps:
            return
        start, report = time.perf_counter(), partial(self._report, runs)
        if kept is None:
            try:
                train(Alone(runs[0]), schedules, report)
            except LossShapeError as error:
                raise shape_error(runs[0].cell.method, "loss", (), error.args[0]) from None
        else:
            key = tuple(runs), _state_shapes(runs[0])
            trainer = self._trainers[key] = kept.pop(key) if key in kept else Together(runs)
            with trainer.holding():
                train(trainer, schedules, report)
        if runs[0].net.weights.is_cuda:
            torch.cuda.synchronize()
        for run in runs:
            run.seconds["train"] += (time.perf_counter() - start) / len(runs)

    def _report(self, runs: list[Run], share_of_task: float) -> None:
        self._progress({run.spec.id: (run.stage + share_of_task) / len(run.stages) for run in runs})


def _state_shapes(run: Run) -> Hashable:
    return tuple((name, tensor.shape) for name, tensor in run.state.items())
