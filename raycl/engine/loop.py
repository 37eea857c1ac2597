"""The training loop, and the step that it repeats.

This is the plain way: one run at a time, with ordinary autograd. It is the reference for every shortcut,
and each of those wraps the same `Step`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from raycl.data import Batch
from raycl.engine.contract import shape_error
from raycl.engine.evaluation import accuracies
from raycl.engine.feed import Feed
from raycl.engine.inputs import Inputs, Tensors, chunks, each_step
from raycl.engine.row_values import KEPT, put_values
from raycl.engine.run import Run, timing
from raycl.engine.schedule import Schedule
from raycl.methods import Method, State
from raycl.models.net import LossShapeError, Net

# Hears, now and then, what share of each of some runs is done.
Progress = Callable[[dict[str, float]], None]
TakeSteps = Callable[[dict[Run, Schedule], Progress], None]


def silent(shares: dict[str, float]) -> None:
    pass


def plainly(schedules: dict[Run, Schedule], progress: Progress = silent) -> None:
    for run, schedule in schedules.items():
        take_steps(PlainTrainer(run), [schedule], progress)


def train_task(runs: Sequence[Run], steps: TakeSteps = plainly, progress: Progress = silent) -> None:
    """Take some runs through their next task: its steps, then the writer, then the test."""
    schedules = {}
    for run in runs:
        with timing([run], "train"):
            schedules[run] = run.start_task()

    steps(schedules, progress)

    for run, schedule in schedules.items():
        run.after_steps(schedule)
        if run.diverged:
            continue
        with timing([run], "train"):
            run.write_memory(schedule)
            run.end_task()
        with timing([run], "test"):
            tested = run.method.tasks_to_test(run.stages[run.stage])
            run.add_scores(tested, accuracies(run, tested))
    progress({run.spec.id: run.stage / len(run.stages) for run in runs})


def take_steps(trainer: "Trainer", schedules: list[Schedule], progress: Progress = silent) -> None:
    """Take a task's steps, for one run or for a batch of runs whose schedules have one shape."""
    runs, taken, total = trainer.runs, 0, schedules[0].steps
    period = runs[0].method.period
    with timing(runs, "train"):
        for chunk in chunks(runs, [schedule.segments for schedule in schedules], trainer.chunk_rows):
            for inputs in trainer.load(chunk):
                trainer.step(inputs)
                taken += 1
                if period and (taken % period == 0 or taken == total):
                    trainer.periodic()
            progress({run.spec.id: (run.stage + taken / total) / len(run.stages) for run in runs})


@dataclass(frozen=True)
class Step:
    """One run's step: a function of its tensors (in `net` and `state`), its rate and its inputs."""

    method: Method
    net: Net
    state: State
    feed: Feed

    def load(self, chunk: Tensors) -> Inputs:
        """The inputs of some steps, from their (steps, rows) sample numbers and random draws."""
        batches = {}
        for name in ("new", "old"):
            if name in chunk:
                draws = {k: chunk[f"{name} {k}"] for k in ("noise", "random") if f"{name} {k}" in chunk}
                batch = self.feed.train(chunk[name].flatten())
                batches[name] = batch.replace(**{key: t.flatten(0, 1) for key, t in draws.items()})
        if "old" in batches:
            batches["old"] = self.method.rehearse(self.net, batches["old"], self.state)
        return {
            name: {key: tensor.unflatten(0, chunk[name].shape) for key, tensor in batch.tensors().items()}
            for name, batch in batches.items()
        } | {"slots": {name: chunk[f"{name} slots"] for name in batches if f"{name} slots" in chunk}}

    def take(self, inputs: Inputs) -> None:
        new, slots = Batch(**inputs["new"]), inputs["slots"]
        kept: Tensor | None = self.state[KEPT][slots["old"]] if "old" in slots else None
        old = Batch(**inputs["old"], kept=kept) if "old" in inputs else None
        if "new" in slots:
            put_values(self.state[KEPT], slots["new"], self.method.keep(self.net, new, self.state))
        try:
            self.method.update(self.net, new, old, self.state)
        except LossShapeError as error:
            raise shape_error(self.method, "loss", (), error.args[0]) from None

    def periodic(self) -> None:
        self.method.periodic(self.net, self.state)


class Trainer(Protocol):
    """Applies `Step` to some runs. The tensors given to `load` have the runs on their first axis."""

    runs: list[Run]
    chunk_rows: int  # about this many rows a run are loaded at once

    def load(self, chunk: Tensors) -> list[Inputs]: ...
    def step(self, inputs: Inputs) -> None: ...
    def periodic(self) -> None: ...


class PlainTrainer:
    chunk_rows = 500

    def __init__(self, run: Run) -> None:
        self.runs = [run]
        self._step = Step(run.method, run.net, run.state, run.feed)
        self.step, self.periodic = self._step.take, self._step.periodic

    def load(self, chunk: Tensors) -> list[Inputs]:
        return each_step(self._step.load({key: tensor[0] for key, tensor in chunk.items()}), axis=0)
