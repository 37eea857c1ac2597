"""Streams for any data set."""

from dataclasses import replace
from typing import Literal

import numpy as np

from raycl.component import Settings, setting
from raycl.data import Arrays, Source
from raycl.seeding import generator
from raycl.streams.base import Stream, Task, TaskData, split_classes, stream

FIRST_TRY: Settings = {
    "hidden": "256x256",
    "init": "glorot",
    "lr": 0.03,
    "writer": "reservoir",
    "buffer_size": 200,
}
# The cross-entropy of these is a mean over hundreds of outputs, so plain SGD barely moves them.
SIGMOID: Settings = {"optimizer": "adam", "lr": 1e-3}
SIGMOID_METHODS = dict.fromkeys(("combined-replay", "ahb", "ahbn", "icarl-fc"), SIGMOID)


@stream("split")
class Split(Stream):
    """Class-incremental, with one head: each task brings new classes."""

    defaults = FIRST_TRY
    # At MER's usual speed of 10, new classes push out the old ones, and on features it learns little.
    method_defaults = {"mer": {"speed": 2}, **SIGMOID_METHODS}

    classes_per_task: int = setting(default=2, help="the last task takes what is left", ge=1)
    class_order: Literal["sorted", "shuffled", "1993"] = setting(
        default="sorted", help="shuffled is by the seed; 1993 is the fixed order of iCaRL and PyCIL"
    )
    first_task_classes: int | None = setting(default=None, neutral=None, help="a base session's", ge=1)
    blur: float = setting(
        default=0.0,
        neutral=0.0,
        help="the share of each task's training rows that other tasks get",
        ge=0,
        lt=1,
    )

    @property
    def blurs(self) -> bool:
        return "blur" not in self.own_keys() and self.blur > 0

    def mismatch_with(self, source: Source) -> str | None:
        if (self.first_task_classes or 0) >= source.classes:
            return f"has {source.classes} classes, so first_task_classes leaves no later task"
        return "has a head for each task, and so cannot take blur" if self.heads and self.blurs else None

    def layout(self, source: Source, seed: int) -> list[Task]:
        order = np.arange(source.classes)
        if self.class_order == "1993":
            order = np.random.RandomState(1993).permutation(order)
        shuffle_seed = seed if self.class_order == "shuffled" else None
        return split_classes(order.tolist(), self.classes_per_task, shuffle_seed, self.first_task_classes)

    def build(self, source: Source, arrays: Arrays, seed: int) -> list[TaskData]:
        """With blur, each task deals a random share of its training rows out to the others in turn."""
        tasks = super().build(source, arrays, seed)
        if not self.blurs or len(tasks) == 1:
            return tasks
        rows: list[list[np.ndarray]] = [[] for _ in tasks]
        for index, task in enumerate(tasks):
            own = generator(seed, "blur", task.number).permutation(task.train)
            dealt, kept = np.split(own, [int(self.blur * len(own))])
            for step, share in enumerate([kept, *np.array_split(dealt, len(tasks) - 1)]):
                rows[(index + step) % len(tasks)].append(share)
        return [
            replace(task, train=train, taught=tuple(np.union1d(task.classes, arrays.y_train[train]).tolist()))
            for task, train in zip(tasks, map(np.concatenate, rows), strict=True)
        ]


@stream("domains")
class Domains(Stream):
    """Domain-incremental: a task for each data set of `A+B+C`, with one head and classes matched by name."""

    joins_by_name = True
    defaults = FIRST_TRY
    method_defaults = SIGMOID_METHODS

    def mismatch_with(self, source: Source) -> str | None:
        return None if len(source.parts) > 1 else "needs a data set for each task, as in A+B+C"

    def layout(self, source: Source, seed: int) -> list[Task]:
        def of_part(part: int) -> Task:
            return Task(tuple(range(source.classes)), rows=lambda x, y: y // source.classes == part)

        return [of_part(part) for part in range(len(source.parts))]


@stream("permuted")
class Permuted(Stream):
    """One head and all classes in every task, each with its own permutation of the inputs."""

    defaults = FIRST_TRY
    method_defaults = SIGMOID_METHODS

    tasks: int | None = setting(default=5, help="how many tasks", ge=1, le=1000)

    def layout(self, source: Source, seed: int) -> list[Task]:
        return permuted_tasks(source, seed, self.tasks or 5)


@stream("rotated")
class Rotated(Permuted):
    """One head and all classes in every task, each with its images turned by its own angle, of 0° to 180°."""

    def layout(self, source: Source, seed: int) -> list[Task]:
        angles = [generator(seed, "tasks", n).uniform(0, 180) for n in range(self.tasks or 5)]
        return [Task(tuple(range(source.classes)), angle=angle) for angle in angles]

    def mismatch_with(self, source: Source) -> str | None:
        return (
            None if len(source.shape) == 3 else f"needs images, and these rows have the shape {source.shape}"
        )


def permuted_tasks(source: Source, seed: int, count: int) -> list[Task]:
    classes = tuple(range(source.classes))
    return [Task(classes, generator(seed, "tasks", n).permutation(source.width)) for n in range(count)]
