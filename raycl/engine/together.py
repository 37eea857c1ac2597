"""Many runs trained as one batch, as is fastest on a GPU: one run's small products would leave it idle."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from raycl.engine.graphs import Graphed
from raycl.engine.run import Run
from raycl.engine.training import Batches, Learner, Tensors, each_step
from raycl.models import Net
from raycl.models.net import Loss


class LaneNet(Net):
    """A net inside `vmap`, where its tensors are one run's lane of the batch's."""

    def enter(self, tensors: Tensors, lr: Tensor) -> None:
        self.lr, self.weights, self.loss_sum = lr, tensors["weights"], tensors["loss_sum"]
        self.moments = {key: tensors[key] for key in self.moments}
        self.statistics = [tensors[f"statistic {number}"] for number in range(len(self.statistics))]
        self._bind([*self._split(self.weights), *self.statistics])

    def __call__(self, x: Tensor) -> Tensor:
        return self.module(x.contiguous())  # vmap has no channels-last layout

    def gradient(self, loss: Loss, training: bool = True) -> Tensor:
        plain = self.weights

        def of(weights: Tensor, statistics: list[Tensor]) -> Tensor:
            self.weights = weights
            with self._bound([*self._split(weights), *statistics]), self._mode(training):
                return loss()

        gradient, value = torch.func.grad_and_value(of)(plain, self.statistics)
        self.weights = plain
        self.loss_sum.add_(value)
        return gradient


class Together:
    """Trains runs whose cells have one `batch_id`. It can serve them for task after task, graphs and all."""

    chunk_rows = 1000

    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs
        first, cell = runs[0], runs[0].cell
        like = first.net.loss_sum
        self._net = LaneNet(first.new_module(0), cell.source.classes, cell.optimizer, cell.training.lr, like)
        reals = [{"lr": run.cell.training.lr} | run.cell.method.real_settings() for run in runs]
        self._lanes = {
            "reals": {key: like.new_tensor([run[key] for run in reals]) for key in reals[0]},
            "tables": _stacked([run.feed.tables for run in runs]),
            "net": _stacked([run.net.tensors() for run in runs]),
            "state": _stacked([run.state for run in runs]),
        }
        self.step = Graphed(lambda batches: self._map(Learner.step, batches))

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Copy the runs' tensors into the batch's, whose addresses the graphs rely on, and back."""
        pairs = [
            (self._lanes[group][key][lane], own)
            for lane, run in enumerate(self.runs)
            for group, tensors in (("net", run.net.tensors()), ("state", run.state))
            for key, own in tensors.items()
        ]
        for batched, own in pairs:
            batched.copy_(own)
        rates = self._lanes["reals"]["lr"]  # a method may have set its own for this task
        rates.copy_(rates.new_tensor([run.net.lr for run in self.runs]))
        yield
        for batched, own in pairs:
            own.copy_(batched)

    def load(self, chunk: Tensors) -> list[Batches]:
        return each_step(self._map(Learner.load, chunk), axis=1)

    def periodic(self) -> None:
        self._map(Learner.periodic)

    def _map(self, work: Callable[..., Any], *inputs: Any) -> Any:
        first = self.runs[0]

        def lane(lanes: dict[str, Tensors], *inputs: Any) -> Any:
            reals, state = lanes["reals"], dict(lanes["state"])
            self._net.enter(lanes["net"], reals["lr"])
            method = first.cell.method
            method = dataclasses.replace(method, **{key: reals[key] for key in method.real_settings()})
            feed = dataclasses.replace(first.feed, tables=lanes["tables"])
            result = work(Learner(method, self._net, state, feed), *inputs)
            # A method may assign, as well as change in place; and one key may take another's old tensor.
            assigned = {key: t.clone() for key, t in state.items() if t is not lanes["state"][key]}
            for key, tensor in assigned.items():
                lanes["state"][key].copy_(tensor)
            return {} if result is None else result

        return torch.vmap(lane)(self._lanes, *inputs)


def _stacked(groups: list[Tensors]) -> Tensors:
    return {key: torch.stack([group[key] for group in groups]) for key in groups[0]}
