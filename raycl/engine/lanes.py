"""Many runs under one `vmap`, as is fastest on a GPU: one run's small products would leave it idle."""

import dataclasses
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map

from raycl.engine.evaluation import shape_of_tests
from raycl.engine.group import Group
from raycl.engine.inputs import Tensors
from raycl.engine.loop import Step
from raycl.engine.run import Run
from raycl.grouping import groups

PASS_NUMBERS = 2**25  # a lane's activations in one pass outside training, by `Network.activation_size`


class Lanes(Group):
    """Runs with one `batch_id` and one `form`. Each is a lane: its tensors are stacked with the others'.

    They are copies, which `gather` and `scatter` keep in step. The first run's network and method serve
    every lane.
    """

    def __init__(self, runs: list[Run]) -> None:
        self.runs, first = runs, runs[0]
        cell, held = first.cell, [run.net.tensors() for run in runs]
        self.pass_rows = max(1, PASS_NUMBERS // cell.network.activation_size(cell.source.shape, cell.outputs))
        # Frozen weights that the runs share are not stacked, nor are settings that they agree on.
        self._shared = {
            key: tensor
            for key, tensor in held[0].items()
            if key.startswith("frozen") and all(each[key].data_ptr() == tensor.data_ptr() for each in held)
        }
        reals = [run.cell.method.real_settings() for run in runs]
        varied = [key for key in reals[0] if len({each[key] for each in reals}) > 1]
        self.tensors: dict[str, Tensors] = {
            "settings": {key: self._numbers([each[key] for each in reals]) for key in varied},
            "tables": _stacked([run.feed.tables for run in runs]),
            "rate": {"lr": self._numbers(self._rates())},
            "net": _stacked([{k: t for k, t in each.items() if k not in self._shared} for each in held]),
            "state": _stacked([run.state for run in runs]),
        }

    def map(self, work: Callable[..., Any], *inputs: Any) -> Any:
        first, alone = self.runs[0], len(self.runs) == 1
        order = list(first.net.tensors())

        def in_lane(lane: dict[str, Tensors], *inputs: Any) -> Any:
            net, state, tensors = first.net, dict(lane["state"]), lane["net"] | self._shared
            method = first.method.with_settings(lane["settings"])
            feed = dataclasses.replace(first.feed, tables=lane["tables"], channels_last=alone)
            with net.in_batch({key: tensors[key] for key in order}, lane["rate"]["lr"]):
                result = work(Step(method, net, state, feed), *inputs)
                _write_back(lane["rate"], {"lr": net.lr})
            _write_back(lane["state"], state)
            return {} if result is None else result

        if not alone:
            return torch.vmap(in_lane)(self.tensors, *inputs)
        # One lane needs no vmap. Under it, its convolutions would keep their channels last, which vmap's
        # BatchNorm cannot hand to cuDNN.
        return tree_map(lambda t: t[None], in_lane(*tree_map(lambda t: t[0], (self.tensors, *inputs))))

    def gather(self) -> None:
        """From the runs into the lanes, which keep their addresses: a graph relies on them."""
        self.tensors["rate"]["lr"].copy_(self._numbers(self._rates()))
        for group, held in (
            ("net", [run.net.tensors() for run in self.runs]),
            ("state", [run.state for run in self.runs]),
        ):
            for key, stacked in self.tensors[group].items():
                torch.stack([each[key] for each in held], out=stacked)

    def scatter(self) -> None:
        """From the lanes back into the runs."""
        held = [run.net.tensors() for run in self.runs]
        for key, stacked in self.tensors["net"].items():
            torch._foreach_copy_([each[key] for each in held], stacked.unbind())
        for key, stacked in self.tensors["state"].items():
            for run, tensor in zip(self.runs, stacked, strict=True):
                run.state[key] = tensor.clone()
        if any(run.rules.watching for run in self.runs):  # only a plug-in assigns `net.lr`
            before, after = self._numbers(self._rates()).tolist(), self.tensors["rate"]["lr"].tolist()
            for run, old, new in zip(self.runs, before, after, strict=True):
                run.net.lr = run.net.lr if new == old else new

    def _rates(self) -> list[float]:
        return [float(run.net.lr) for run in self.runs]

    def _numbers(self, values: list[float]) -> torch.Tensor:
        return self.runs[0].feed.placed(np.array(values))


def form(run: Run) -> Hashable:
    """What the runs of a batch must agree on, beside their `batch_id`."""
    tensors = (*run.net.tensors().items(), *run.state.items())
    return run.method.period, tuple((key, tensor.shape, tensor.dtype) for key, tensor in tensors)


def in_lanes(runs: Sequence[Run]) -> Iterator[Group]:
    """A batch's runs, grouped for their writers and tests.

    A plug-in is tested the plain way, since nothing has shown that its `predict` may be batched. So is a
    network for images, whose passes fill the card as they are.
    """

    def key(run: Run) -> Hashable:
        if run.rules.watching or not (run.feed.flat and run.method.trains):
            return run
        return form(run), shape_of_tests(run), sum(len(run.tasks[i].train) for i in run.stages[run.stage])

    return (Lanes(alike) if len(alike) > 1 else Group(*alike) for alike in groups(runs, key))


def share_frozen(run: Run, first: Run) -> None:
    """Where a run's frozen weights equal the first run's, keep only the one copy."""
    for mine, theirs in zip(run.net.layout.frozen, first.net.layout.frozen, strict=False):
        if mine.dtype == theirs.dtype and torch.equal(mine, theirs):
            mine.data = theirs.data


def _write_back(lane: Tensors, now: dict[str, Any]) -> None:
    """A hook may assign, as well as change in place; and one key may take another's old tensor."""
    if keys := lane.keys() ^ now.keys():
        raise ValueError(f"state[{min(keys)!r}] comes or goes in a step, and not at a task's start or end")
    assigned = {key: value for key, value in now.items() if value is not lane[key]}
    for key, value in [(k, v.clone() if torch.is_tensor(v) else v) for k, v in assigned.items()]:
        if not torch.is_tensor(value):
            lane[key].fill_(value)
        elif (value.shape, value.dtype) == (lane[key].shape, lane[key].dtype):
            lane[key].copy_(value)
        else:
            raise ValueError(f"{key!r} changes its shape or type in a step")


def _stacked(groups: list[Tensors]) -> Tensors:
    return {key: torch.stack([group[key] for group in groups]) for key in groups[0]}
