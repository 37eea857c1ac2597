"""Streams for any data set."""

from typing import Literal

from raycl.component import Settings, setting
from raycl.data import Source
from raycl.seeding import generator
from raycl.streams.base import Stream, Task, split_classes, stream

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
    class_order: Literal["sorted", "shuffled"] = setting(default="sorted", help="shuffled is by the seed")

    def layout(self, source: Source, seed: int) -> list[Task]:
        shuffle_seed = seed if self.class_order == "shuffled" else None
        return split_classes(range(source.classes), self.classes_per_task, shuffle_seed)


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
