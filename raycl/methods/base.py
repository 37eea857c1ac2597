"""The contract of a method."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from raycl.component import Component, Registry, Scalar
from raycl.data import Batch
from raycl.lazy import F, torch
from raycl.models import Net

__all__ = ["Batch", "Method", "Net", "State", "TaskView", "method", "replay_mean"]

# What a method keeps from step to step. Keys and shapes change only at a task's start and end.
State = dict[str, "torch.Tensor"]


@dataclass(frozen=True)
class TaskView:
    """What a method can reach at a task's start and end."""

    index: int  # 0 for the run's first task
    classes: tuple[int, ...]
    batches: Callable[[int], Iterator[Batch]]  # the task's training rows, in batches of a size
    new_module: Callable[[], torch.nn.Module]  # the run's network with new weights, for `Net.reset`
    rng: np.random.Generator  # for the method's own random choices


class Method(Component):
    """A method is written for one run, and never sees the device, the pack or Ray.

    So that the engine can batch many runs and replay their steps as a graph, no shape or Python branch in
    `rehearse`, `keep`, `loss`, `update` or `periodic` depends on a tensor's value or on a float setting: in a
    batch, those are tensors. A method that cannot keep to that sets `packable = False`.
    """

    replays: ClassVar[bool] = False  # it has a memory, and so a writer
    draws: ClassVar[int] = 1  # independent memory batches a step; `old` has them one after another
    trains: ClassVar[bool] = True  # if not, it has no network and no steps, only `end_task` and `predict`
    noisy: ClassVar[bool] = False  # memory rows come with `noise`
    reconstructs: ClassVar[bool] = False  # the network outputs its input, then the classes
    joint: ClassVar[bool] = False  # all tasks are shuffled into one, and tested once
    keeps_past: ClassVar[bool] = False  # a finished task's predictor never changes, so it is tested once
    packable: ClassVar[bool] = True
    networks: ClassVar[tuple[str, ...]] = ()  # the only ones that it works with, if it has such a limit
    defaults: ClassVar[Mapping[str, Scalar]] = {}  # for the settings of other components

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
    def keeps_with_rows(self) -> bool:
        return self.replays and type(self).keep is not Method.keep

    @property
    def passes_over_memory(self) -> int:
        """If not 0, the memory is written first, and a task's steps are so many passes over it alone."""
        return 0

    @property
    def ignores(self) -> set[str]:
        """Settings of other components that have no effect on it."""
        return {"epochs", "replay_batch", "write_after"} if self.passes_over_memory else set()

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

    def predict(self, net: Net, batch: Batch, state: State) -> torch.Tensor:
        """(n, classes) scores. The engine takes the highest among the task's head, or the classes seen."""
        return net.logits(batch)

    def workload(self, new: int, old: int, task: int) -> tuple[int, float]:
        """For the planner: the gradients that a step of a task takes, and the rows that they cover in all."""
        return 1, new + self.draws * old

    def real_settings(self) -> dict[str, float]:
        """The settings that may differ within a batch of runs."""
        return {key: value for key, value in self.settings().items() if isinstance(value, float)}


def replay_mean(losses: torch.Tensor, new: int, copies: int) -> torch.Tensor:
    """The mean loss of `new` new rows and `copies` copies of the rows after them, from one copy's losses."""
    if copies == 1 or new == len(losses):
        return losses.mean()
    weights = torch.where(torch.arange(len(losses), device=losses.device) < new, 1, copies).to(losses.dtype)
    return losses @ weights / (new + copies * (len(losses) - new))


method: Registry[Method] = Registry("method", Method)
