"""The training loop, and the step that it repeats.

This is the plain way: one run at a time, with ordinary autograd. It is the reference for every shortcut,
and each of those wraps the same `Step`.
"""

import functools
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from typing import Protocol

import numpy as np
from torch import Tensor

from raycl.data import Batch
from raycl.engine.contract import shape_error
from raycl.engine.evaluation import count_hits
from raycl.engine.group import Group, Grouping, Learner, singly
from raycl.engine.inputs import Inputs, Tensors, chunks, each_step
from raycl.engine.row_values import KEPT, put_values
from raycl.engine.run import Output, Run, is_sound, timing
from raycl.engine.schedule import Schedule
from raycl.models.net import LossShapeError

# Hears, now and then, what share of each of some runs is done.
Progress = Callable[[dict[str, float]], None]
DRAWS = "noise", "random", "augment"  # what `chunks` may draw for each row
TakeSteps = Callable[[dict[Run, Schedule], Progress], None]


def silent(shares: dict[str, float]) -> None:
    pass


def plainly(schedules: dict[Run, Schedule], progress: Progress = silent) -> None:
    for run, schedule in schedules.items():
        take_steps(PlainTrainer(run), [schedule], progress)


def train_task(
    runs: Sequence[Run], steps: TakeSteps = plainly, grouped: Grouping = singly, progress: Progress = silent
) -> None:
    """Take some runs through their next task: its steps, then the writer, then the test."""
    with timing(runs, "train"):
        schedules = {run: run.start_task() for run in runs}

    steps(schedules, progress)

    for group in grouped(runs):
        with timing(group.runs, "train"):
            _end_task(group, [schedules[run] for run in group.runs])
    for group in grouped([run for run in runs if not run.diverged]):
        with timing(group.runs, "test"):
            group.runs[0].seed_globals("test")
            for run, hits in zip(group.runs, count_hits(group, group.runs[0].tested), strict=True):
                run.add_scores(hits)
    progress({run.spec.id: run.stage / len(run.stages) for run in runs})


def _end_task(group: Group, schedules: list[Schedule]) -> None:
    @functools.cache
    def of_group(of: Output) -> np.ndarray:
        """For all of the group, when the first of its writers asks."""
        samples = group.runs[0].feed.placed(np.stack([schedule.seen for schedule in schedules]))
        return group.map(lambda each, rows: of(each.net, each.feed.train(rows)), samples).cpu().numpy()

    def outputs(lane: int, of: Output) -> np.ndarray:
        return of_group(of)[lane]

    together = len(group.runs) > 1 and len(schedules[0].seen) <= group.pass_rows
    sound = group.map(lambda each: is_sound(each.net)).tolist()
    for lane, (run, schedule) in enumerate(zip(group.runs, schedules, strict=True)):
        run.after_steps(schedule, sound[lane])
        if not run.diverged:
            run.write_memory(schedule, functools.partial(outputs, lane) if together else None)
    for run in group.runs:
        if not run.diverged:
            run.end_task()


def take_steps(trainer: "Trainer", schedules: list[Schedule], progress: Progress = silent) -> None:
    """Take a task's steps, for one run or for a batch of runs whose schedules have one shape."""
    runs, taken, total = trainer.runs, 0, schedules[0].steps
    period, eval_every = runs[0].method.period, runs[0].cell.training.eval_every
    with timing(runs, "train"):
        for chunk in chunks(runs, [schedule.segments for schedule in schedules], trainer.chunk_rows):
            for inputs in trainer.load(chunk):
                trainer.step(inputs)
                taken += 1
                if period and (taken % period == 0 or taken == total):
                    trainer.periodic()
                if eval_every and taken % eval_every == 0 and taken < total:
                    _test_within_task(trainer, schedules, taken)
            progress({run.spec.id: (run.stage + taken / total) / len(run.stages) for run in runs})


def _test_within_task(trainer: "Trainer", schedules: list[Schedule], taken: int) -> None:
    runs = trainer.runs
    with timing(runs, "test", out_of="train"), ExitStack() as stack:
        grouped = trainer.pause()
        for run, schedule in zip(runs, schedules, strict=True):
            stack.enter_context(run.ready_to_test(schedule, taken))
        for group in grouped(runs):
            try:
                found = count_hits(group, runs[0].tested)
            except KeyError as error:
                error.add_note(
                    "`eval_every` tests before `end_task`: set what `predict` reads in `before_test`"
                )
                raise
            for run, hits in zip(group.runs, found, strict=True):
                if hits:
                    run.scores.add_to_curve(
                        run.steps + taken, run.scores.accuracies(run.tasks, run.tested, hits)
                    )


class Step(Learner):
    """One run's step: a function of its tensors (in `net` and `state`), its rate and its inputs."""

    def load(self, chunk: Tensors) -> Inputs:
        """The inputs of some steps, from their (steps, rows) sample numbers and random draws."""
        batches = {}
        for name in ("new", "old"):
            if name in chunk:
                draws = {k: chunk[f"{name} {k}"].flatten(0, 1) for k in DRAWS if f"{name} {k}" in chunk}
                samples = chunk[name].flatten()
                batch = self.feed.train(samples, draws.pop("augment", None))
                plain = self.feed.train(samples).x if self.method.two_views else None
                batches[name] = batch.replace(**draws, unaugmented=plain)
        if "old" in batches:
            batches["old"] = self.method.rehearse(self.net, batches["old"], self.state)
        return {
            name: {key: tensor.unflatten(0, chunk[name].shape) for key, tensor in batch.tensors().items()}
            for name, batch in batches.items()
        } | {"schedule": {key: chunk[key] for key in ("new slots", "old slots", "rate") if key in chunk}}

    def take(self, inputs: Inputs) -> None:
        method, net, state, given = self.method, self.net, self.state, inputs["schedule"]
        kept: Tensor | None = state[KEPT][given["old slots"]] if "old slots" in given else None
        new, old = Batch(**inputs["new"]), Batch(**inputs["old"], kept=kept) if "old" in inputs else None
        if "new slots" in given:
            with net.as_in_training() if method.keeps_as_trained else nullcontext():
                put_values(state[KEPT], given["new slots"], method.keep(net, new, state))
        try:
            with net.at_rate(given["rate"]) if "rate" in given else nullcontext():
                method.update(net, new, old, state)
        except LossShapeError as error:
            raise shape_error(method, "loss", (), error.args[0]) from None

    def periodic(self) -> None:
        self.method.periodic(self.net, self.state)


class Trainer(Protocol):
    """Applies `Step` to some runs. The tensors given to `load` have the runs on their first axis."""

    runs: list[Run]
    chunk_rows: int  # about this many rows a run are loaded at once

    def load(self, chunk: Tensors) -> list[Inputs]: ...
    def step(self, inputs: Inputs) -> None: ...
    def periodic(self) -> None: ...
    def pause(self) -> Grouping:
        """Bring the runs' own tensors up to date, and say how to test them."""


class PlainTrainer:
    chunk_rows = 500

    def __init__(self, run: Run) -> None:
        self.runs = [run]
        self._step = Step(run.method, run.net, run.state, run.feed)

    def step(self, inputs: Inputs) -> None:
        self._step.take(inputs)

    def periodic(self) -> None:
        self._step.periodic()

    def pause(self) -> Grouping:
        return singly

    def load(self, chunk: Tensors) -> list[Inputs]:
        return each_step(self._step.load({key: tensor[0] for key, tensor in chunk.items()}), axis=0)
