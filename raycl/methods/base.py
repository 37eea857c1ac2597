"""The contract of a method."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from raycl.component import Component, Registry, Scalar
from raycl.data import Batch, Source
from raycl.lazy import F, torch
from raycl.models import Net, Network

__all__ = ["Batch", "Method", "Net", "State", "TaskView", "class_mask", "method", "replay_mean"]

# What a method keeps from step to step. Keys and shapes change only at a task's start and end.
State = dict[str, "torch.Tensor"]


@dataclass(frozen=True)
class TaskView:
    """What a method can reach at a task's start and end."""

    index: int  # 0 for the run's first task
    classes: tuple[int, ...]
    batches: Callable[[int], Iterator[Batch]]  # the task's training rows, in batches of a size
    memory: Callable[[int], Iterator[Batch]]  # the memory's rows, likewise
    new_module: Callable[[], torch.nn.Module]  # the run's network with new weights, for `Net.reset`
    rng: np.random.Generator  # for the method's own random choices
    epochs: int
    batch_size: int
    replay_batch: int


class Method(Component):
    """A method is written for one run, and never sees the device, the pack or Ray.

    So that the engine can batch many runs and replay their steps as a graph, no shape or Python branch in
    `rehearse`, `keep`, `loss`, `update` or `periodic` depends on a tensor's value or on a float setting: in a
    batch, those are tensors. All that it remembers is in `state`. A method that does not keep to that is
    noticed, and trains the plain way; `packable = False` says so beforehand.
    """

    replays: ClassVar[bool] = False  # it has a memory, and so a writer
    draws: ClassVar[int] = 1  # independent memory batches a step; `old` has them one after another
    # `old` is a batch that is drawn, or the whole memory. Or the memory is mixed into the task's rows.
    memory_use: ClassVar[Literal["drawn", "whole", "mixed"]] = "drawn"
    replays_current_task: ClassVar[bool] = True  # if the writer acts after every step
    keeps_as_trained: ClassVar[bool] = False  # in a step, `keep` sees the network in training mode
    two_views: ClassVar[bool] = False  # a step's rows come with `unaugmented`
    needs_new_classes: ClassVar[bool] = False  # no class may return in a later task
    trains: ClassVar[bool] = True  # if not, it has no network and no steps, only `end_task` and `predict`
    noisy: ClassVar[bool] = False  # memory rows come with `noise`
    reconstructs: ClassVar[bool] = False  # the network outputs its input, then the classes
    joint: ClassVar[bool] = False  # all tasks are shuffled into one, and tested once
    keeps_past: ClassVar[bool] = False  # a finished task's predictor never changes, so it is tested once
    packable: ClassVar[bool] = True
    state_copies: ClassVar[int] = 1  # about how many times the weights' size `state` takes, to size batches
    networks: ClassVar[tuple[str, ...]] = ()  # the only ones that it works with, if it has such a limit
    defaults: ClassVar[Mapping[str, Scalar]] = {}  # for the settings of other components

    def own_modules(self, net: Net) -> dict[str, torch.nn.Module]:
        """Modules to train with the network, such as a projection head. They come back as `net.own[name]`."""
        return {}

    def draw_random(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        """A (rows, …) array for one step. Its rows come back as `new.random` and then `old.random`."""
        raise NotImplementedError

    def start_task(self, net: Net, task: TaskView, state: State) -> None:
        """Before a task's first step."""

    def rehearse(self, net: Net, old: Batch, state: State) -> Batch:
        """Turn memory rows into what is replayed, row by row.

        It runs for many steps at once, so it may use a snapshot but not the weights being trained.
        """
        return old

    def keep(self, net: Net, batch: Batch, state: State) -> torch.Tensor:
        """An (n, …) tensor to store with rows as they enter the memory. It comes back as `old.kept`."""
        raise NotImplementedError

    @property
    def passes_over_memory(self) -> int:
        """If not 0, the memory is written first, and a task's steps are so many passes over it alone."""
        return 0

    def loss(self, net: Net, new: Batch, old: Batch | None, state: State) -> torch.Tensor:
        """The loss of one step. `old` is None while the memory is empty. It must change nothing."""
        return F.cross_entropy(net.logits(new), new.y)

    def update(self, net: Net, new: Batch, old: Batch | None, state: State) -> None:
        """One step."""
        net.descend(lambda: self.loss(net, new, old, state))

    @property
    def period(self) -> int | None:
        """The steps between calls of `periodic`."""
        return None

    def periodic(self, net: Net, state: State) -> None:
        """After every `period` steps of a task, and after its last step."""

    def end_task(self, net: Net, task: TaskView, state: State) -> None:
        """After a task's last step and its writer, before testing."""

    def before_test(self, net: Net, task: TaskView, state: State) -> None:
        """Assign to `state` what `predict` needs. After `end_task`, and before a test within a task."""

    def predict(self, net: Net, batch: Batch, state: State) -> torch.Tensor:
        """(n, classes) scores. The engine takes the highest among the task's head, or the classes seen."""
        return net.logits(batch)

    def rows_drawn(self, replay_batch: int) -> int:
        """The most memory rows in each of a step's draws."""
        if self.passes_over_memory or self.memory_use == "mixed":
            return 0
        return sys.maxsize if self.memory_use == "whole" else replay_batch

    def workload(self, new: int, old: int, task: int) -> tuple[int, float]:
        """For the planner: the gradients that a step of a task takes, and the rows that they cover in all."""
        return 1, new + self.draws * old

    def other_work(self, width: int, classes: int, rows: float, tested: float) -> float:
        """For the planner: a task's multiplications outside the network. One in float64 counts twice."""
        return 0

    # What follows from the flags above. The planner and the spec ask these, and never read a flag.

    @classmethod
    def part_kinds(cls) -> tuple[str, ...]:
        """The other parts that its runs have, beside a stream."""
        return ("writer", "replay") * cls.replays + (
            "training",
            "network",
            "optimizer",
            "augment",
        ) * cls.trains

    @property
    def ignores(self) -> set[str]:
        """Settings of other components that have no effect on it."""
        if self.passes_over_memory:
            return {"epochs", "replay_batch", "write_after"}
        return {"drawn": set(), "whole": {"replay_batch"}, "mixed": {"replay_batch", "write_after"}}[
            self.memory_use
        ]

    @property
    def keeps_with_rows(self) -> bool:
        return self.replays and type(self).keep is not Method.keep

    @property
    def draws_random(self) -> bool:
        return type(self).draw_random is not Method.draw_random

    @property
    def first_task_uses_memory(self) -> bool:
        return bool(self.passes_over_memory) or self.keeps_with_rows

    def output_width(self, source: Source) -> int:
        """The classes, after a copy of the input if it is reconstructed."""
        return source.classes + (source.width if self.reconstructs else 0)

    def mismatch_with(
        self, network: Network, unit_inputs: bool, new_classes: bool, augmented: bool
    ) -> str | None:
        """Why it cannot run on a network, and on a stream that is or is not each of these things."""
        if self.needs_new_classes and not new_classes:
            return "needs new classes in each task, and this stream's tasks share theirs"
        if self.two_views and not augmented:
            return "compares two views of each image, so it needs `augment`, such as crop-flip"
        if self.networks and network.name not in self.networks:
            return f"works only with network: {' or '.join(self.networks)}"
        if self.reconstructs and not network.flat:
            return f"reconstructs its input, which {network.name} cannot. Use mlp"
        if self.reconstructs and not unit_inputs:
            return "needs inputs between 0 and 1, and this stream's are not"
        return None

    def can_test_within_task(self, writes_every_step: bool) -> bool:
        """If not, `eval_every` does nothing for it."""
        return True

    def task_groups(self, tasks: int) -> list[range]:
        """The tasks that it trains on at once, group by group."""
        return [range(tasks)] if self.joint else [range(index, index + 1) for index in range(tasks)]

    def tasks_to_test(self, group: range) -> range:
        return group if self.keeps_past else range(group.stop)

    def task_passes(self, epochs: int, new_rows: float, memory_rows: float) -> tuple[int, float]:
        """How many passes a task's steps make, and over how many rows."""
        if self.passes_over_memory:
            return self.passes_over_memory, memory_rows
        return epochs if self.trains else 0, new_rows + memory_rows * (self.memory_use == "mixed")

    def with_settings(self, values: Mapping[str, Any], kind: type[Method] | None = None) -> Method:
        """A copy with other values, which in a batch are tensors. It is made without reading any setting."""
        copy = object.__new__(kind or type(self))
        object.__getattribute__(copy, "__dict__").update(object.__getattribute__(self, "__dict__"), **values)
        return copy

    def real_settings(self) -> dict[str, float]:
        """The settings that may differ within a batch of runs."""
        return {key: value for key, value in self.settings().items() if isinstance(value, float)}


def class_mask(net: Net, classes: Collection[int]) -> torch.Tensor:
    """(classes,), true for these."""
    return net.weights.new_tensor([label in classes for label in range(net.classes)]).bool()


def replay_mean(losses: torch.Tensor, new: int, copies: int) -> torch.Tensor:
    """The mean loss of `new` new rows and `copies` copies of the rows after them, from one copy's losses."""
    if copies == 1:
        return losses.mean()
    weights = torch.where(torch.arange(len(losses), device=losses.device) < new, 1, copies).to(losses.dtype)
    return losses @ weights / (new + copies * (len(losses) - new))


method: Registry[Method] = Registry("method", Method)
