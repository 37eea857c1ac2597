"""What every stream has in common."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, Literal

import numpy as np

from raycl.component import Component, Registry, Scalar, Settings, setting
from raycl.data import Arrays, Source
from raycl.seeding import generator


@dataclass(frozen=True, eq=False)
class Task:
    """A task holds the rows of some classes, or some of those rows. It may change their inputs."""

    classes: tuple[int, ...]
    permutation: np.ndarray | None = None
    angle: float | None = None  # degrees, anticlockwise
    # From a split's inputs and labels, as they are stored: the task's rows, as a mask or as their numbers.
    rows: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    # From (n, channels, height, width) images or (n, width) rows to others of that shape.
    transform: Callable[[Any], Any] | None = None


@dataclass(frozen=True, eq=False)
class TaskData:
    """A task with its rows chosen."""

    number: int  # its place in the whole stream, tuning tasks included; its generators are seeded by this
    classes: tuple[int, ...]  # those that it is tested on
    taught: tuple[int, ...]  # those, and any others among its training rows
    permutation: np.ndarray | None
    angle: float | None
    transform: Callable[[Any], Any] | None
    train: np.ndarray
    test: np.ndarray


class Stream(Component):
    # Each task has a head of its own: other tasks' logits are masked, in training and in testing.
    heads: ClassVar[bool] = False
    # Inputs have their data set's mean training image subtracted.
    centered: ClassVar[bool] = False
    # The parts of `A+B` have the same classes, by name. `Source` says how their rows are told apart.
    joins_by_name: ClassVar[bool] = False
    # The first tasks of the layout are kept for choosing settings, and never scored.
    tuning_tasks: ClassVar[int] = 0
    # Defaults for the settings of other components, and those that differ for a method.
    defaults: ClassVar[Mapping[str, Scalar]] = {}
    method_defaults: ClassVar[Mapping[str, Mapping[str, Scalar]]] = {}
    # For a paper's stream, the settings that its experiments vary. Changing another makes a run reduced.
    paper_varies: ClassVar[frozenset[str] | None] = None

    dataset: str = setting(default="mnist", help="a data set's name or path, or A+B")
    features: str | None = setting(
        default=None, help="train on a backbone's in place of pixels: resnet50, timm/NAME or a plug-in's"
    )
    weights: str | None = setting(default=None, help="a file of the backbone's, in place of the hub's")
    resize: int | None = setting(
        default=None, help="the side of the backbone's inputs, in place of its own", ge=32, le=1024
    )
    tasks: int | None = setting(default=None, help="only the first N tasks", ge=1)
    train_rows: int | None = setting(default=None, help="at most this many training rows a task", ge=1)
    test_rows: int | None = setting(default=None, help="at most this many test rows a task", ge=1)
    score_on: Literal["test", "validation"] = setting(
        default="test", help="validation scores on a tenth held out of the training rows"
    )
    phase: Literal["scored", "tuning"] = setting(default="scored", help="which of the stream's tasks run")
    normalize: bool = setting(
        default=False, neutral=False, help="by the training rows' mean and deviation in each channel"
    )

    @classmethod
    def parse(cls, key: str, value: Scalar) -> Scalar:
        return None if key == "features" and str(value).lower() == "none" else super().parse(key, value)

    @classmethod
    def defaults_for(cls, method: str, slots: int | None) -> Settings:
        """Those that differ for a method, with a memory of so many slots."""
        return cls.method_defaults.get(method, {})

    @classmethod
    def sizes_matter(cls) -> bool:
        """Whether `defaults_for` looks at the slots."""
        return any("defaults_for" in vars(base) for base in cls.__mro__[: cls.__mro__.index(Stream)])

    @property
    def normalizes(self) -> bool:
        return self.normalize and "normalize" not in self.own_keys()

    @property
    def blurs(self) -> bool:
        """Whether a task's training rows may be of other tasks' classes."""
        return False

    def is_packable(self, source: Source) -> bool:
        return self.is_built_in() or not _transforms_rows(self, source)

    def mismatch_with(self, source: Source) -> str | None:
        """Why it cannot be made of this data."""
        return None

    def layout(self, source: Source, seed: int) -> list[Task]:
        """Every task, in order. Their number and sizes must not depend on the seed."""
        raise NotImplementedError

    def settings(self) -> dict[str, Scalar]:
        settings = super().settings()
        if not self.tuning_tasks:
            del settings["phase"]
        if not self.features:
            del settings["features"], settings["weights"], settings["resize"]
        return settings

    def select(self, source: Source, seed: int) -> dict[int, Task]:
        """The tasks that a run trains on, by their number."""
        tasks = list(enumerate(self.layout(source, seed)))
        phase = tasks[: self.tuning_tasks] if self.phase == "tuning" else tasks[self.tuning_tasks :]
        return dict(phase[: self.tasks])

    def build(self, source: Source, arrays: Arrays, seed: int) -> list[TaskData]:
        splits = (arrays.x_train, arrays.y_train), (arrays.x_test, arrays.y_test)

        @functools.cache
        def rows(classes: tuple[int, ...]) -> list[np.ndarray]:
            return [np.flatnonzero(np.isin(y % source.classes, classes)) for _, y in splits]

        tasks = []
        for number, task in self.select(source, seed).items():
            train, test = rows(task.classes)
            if task.rows:
                named = [np.arange(len(y))[task.rows(x, y)] for x, y in splits]
                train, test = np.intersect1d(train, named[0]), np.intersect1d(test, named[1])
            if self.train_rows and self.train_rows < len(train):
                train = generator(seed, "rows", number).choice(train, self.train_rows, replace=False)
            # A data set's canonical order is as good as shuffled, so every seed gets the same fair sample.
            if (
                self.test_rows
                and sum(not set(part).isdisjoint(task.classes) for part in source.part_classes) > 1
            ):
                test = generator(0, "rows", number).permutation(test)
            tasks.append(
                TaskData(
                    number=number,
                    classes=task.classes,
                    taught=task.classes,
                    permutation=task.permutation,
                    angle=task.angle,
                    transform=task.transform,
                    train=train,
                    test=test[: self.test_rows],
                )
            )
        return tasks


@functools.lru_cache(maxsize=1024)
def task_sizes(stream: Stream, source: Source) -> tuple[int, ...]:
    """The number of classes in each task of a run."""
    return tuple(len(task.classes) for task in stream.select(source, seed=0).values())


@functools.lru_cache(maxsize=1024)
def shares_classes(stream: Stream, source: Source) -> bool:
    """Whether some class is in two of a run's tasks."""
    classes = {label for task in stream.select(source, seed=0).values() for label in task.classes}
    return stream.blurs or len(classes) < sum(task_sizes(stream, source))


@functools.lru_cache(maxsize=1024)
def _transforms_rows(stream: Stream, source: Source) -> bool:
    return any(task.transform for task in stream.select(source, seed=0).values())


def split_classes(
    classes: Iterable[int], per_task: int, shuffle_seed: int | None = None, first: int | None = None
) -> list[Task]:
    order = list(classes)
    if shuffle_seed is not None:
        order = generator(shuffle_seed, "tasks").permutation(order).tolist()
    starts = [0, *range(first or per_task, len(order), per_task)] if order else []
    return [Task(tuple(sorted(order[start:end]))) for start, end in pairwise([*starts, len(order)])]


stream: Registry[Stream] = Registry("stream", Stream)
