"""A task's steps, taken faster than the plain way: a first task once for many runs, and runs as batches."""

from collections.abc import Hashable, Sequence
from contextlib import suppress

import torch

from raycl.engine.contract import ShortcutError, first_line
from raycl.engine.first_tasks import FirstTasks
from raycl.engine.graphs import CaptureError, WrongReplayError
from raycl.engine.group import singly
from raycl.engine.lanes import form, in_lanes
from raycl.engine.loop import Progress, plainly, silent, take_steps, train_task
from raycl.engine.rules import suspects
from raycl.engine.run import Run
from raycl.engine.schedule import Schedule
from raycl.engine.vmap import VmapTrainer
from raycl.grouping import groups


class Shortcuts:
    """Trains some runs, which share a `batch_id` if they are batched. A context, that frees their graph.

    It raises `ShortcutError` as soon as it sees that a shortcut could change a result. The runs are then of
    no use, and must start again.
    """

    def __init__(self, runs: Sequence[Run], first_tasks: FirstTasks, batched: bool, graphs: bool) -> None:
        self._runs, self._first_tasks, self._batched, self._graphs = runs, first_tasks, batched, graphs
        self._trainer: VmapTrainer | None = None
        self._trainer_key: Hashable = None
        shared = runs[0].net.layout.frozen if len(runs) > 1 else []
        self._frozen = [(tensor.data, tensor.clone()) for tensor in shared]

    def __enter__(self) -> "Shortcuts":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(RuntimeError):  # the GPU may be gone, and what took it is the error to show
            self._close()

    @property
    def finished(self) -> bool:
        return all(run.finished for run in self._runs)

    def advance(self, progress: Progress = silent) -> None:
        """Take the runs that are furthest behind through their next task."""
        stage = min(run.stage for run in self._runs if not run.finished)
        runs = [run for run in self._runs if not run.finished and run.stage == stage]
        train_task(runs, self._take_steps, in_lanes if self._batched else singly, progress)
        self._enforce(runs)

    def _take_steps(self, schedules: dict[Run, Schedule], progress: Progress) -> None:
        runs = list(schedules)
        self._enforce(runs)
        leaders = self._first_tasks.leaders(runs)
        stepping = {run: schedules[run] for run in leaders if schedules[run].steps}
        if self._batched:
            for batch in groups(stepping, lambda run: (stepping[run].shape, form(run))):
                self._as_batch(batch, [stepping[run] for run in batch], progress)
        else:
            plainly(stepping, progress)
        self._first_tasks.pass_on(leaders, runs)

    def _as_batch(self, runs: list[Run], schedules: list[Schedule], progress: Progress) -> None:
        # A graph is kept from task to task only for built-ins, which are known to use no other tensors.
        watched, key = any(run.rules.watching for run in runs), (tuple(runs), form(runs[0]))
        try:
            if watched or not self._trainer or key != self._trainer_key:
                self._close()
                self._trainer, self._trainer_key = VmapTrainer(runs, self._graphs), key
            with self._trainer.holding():
                if watched:
                    self._trainer.rehearse(schedules)
                take_steps(self._trainer, schedules, progress)
        except (ShortcutError, CaptureError, WrongReplayError, torch.OutOfMemoryError, MemoryError):
            raise
        except Exception as error:
            reason = f"its step cannot run in a batch or a graph ({first_line(error)})"
            raise ShortcutError(suspects(runs[0].cell), reason) from error

    def _enforce(self, runs: list[Run]) -> None:
        if not self._batched:
            return
        for run in runs:
            run.rules.enforce()
        if not all(torch.equal(now, before) for now, before in self._frozen):
            raise ShortcutError(
                suspects(runs[0].cell), "it changes frozen weights, which a batch's runs share"
            )

    def _close(self) -> None:
        trainer, self._trainer = self._trainer, None
        if trainer:
            trainer.close()
