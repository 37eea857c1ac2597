"""Many runs trained as one batch, as is fastest on a GPU: one run's small products would leave it idle."""

import dataclasses
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map

from raycl.engine.agreement import disagreement
from raycl.engine.contract import ShortcutError
from raycl.engine.graphs import Graphed
from raycl.engine.inputs import Inputs, Tensors, chunks, each_step
from raycl.engine.loop import PlainTrainer, Step
from raycl.engine.rules import suspects
from raycl.engine.run import Run
from raycl.engine.schedule import Schedule


class VmapTrainer:
    """Applies `Step` under `vmap` to runs whose cells have one `batch_id`, for task after task.

    Each run is a lane: its tensors are stacked with the others' on a first axis. The first run's network
    and method serve every lane.
    """

    chunk_rows = 1000

    def __init__(self, runs: list[Run], graphs: bool) -> None:
        self.runs, first = runs, runs[0]
        like = first.net.loss_sum
        # Frozen weights that the runs share are not stacked, nor are settings that they agree on.
        self._shared = {
            key: tensor
            for key, tensor in first.net.tensors().items()
            if key.startswith("frozen") and all(_is_at(run.net.tensors()[key], tensor) for run in runs)
        }
        reals = [run.cell.method.real_settings() for run in runs]
        varied = [key for key in reals[0] if len({each[key] for each in reals}) > 1]
        self._lanes = {
            "settings": {key: like.new_tensor([each[key] for each in reals]) for key in varied},
            "tables": _stacked([run.feed.tables for run in runs]),
            "rate": {"lr": like.new_zeros(len(runs))},
            "net": _stacked([self._net_tensors(run) for run in runs]),
            "state": _stacked([run.state for run in runs]),
        }
        self._changing = {
            f"{group}[{key!r}]": tensor
            for group in ("settings", "rate", "net", "state")
            for key, tensor in self._lanes[group].items()
            if key != "loss_sum"
        }
        self._graphed = Graphed(self._step, self._changing) if graphs else None
        self.step: Callable[[Inputs], None] = self._graphed or self._step

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Copy the runs' tensors into the lanes, whose addresses a graph relies on, and back."""
        rates, given = self._lanes["rate"]["lr"], [run.net.lr for run in self.runs]
        self._gather()
        rounded = rates.tolist()
        yield
        for lane, (run, rate) in enumerate(zip(self.runs, rates.tolist(), strict=True)):
            for key, tensor in self._net_tensors(run).items():
                tensor.copy_(self._lanes["net"][key][lane])
            run.state.clear()
            run.state |= {key: tensor[lane].clone() for key, tensor in self._lanes["state"].items()}
            run.net.lr = given[lane] if rate == rounded[lane] else rate
            run.batch_runs = max(run.batch_runs, len(self.runs))

    def load(self, chunk: Tensors) -> list[Inputs]:
        return each_step(self._map(Step.load, chunk), axis=1)

    def periodic(self) -> None:
        self._map(Step.periodic)

    def close(self) -> None:
        if self._graphed:
            self._graphed.close()

    def rehearse(self, schedules: list[Schedule]) -> None:
        """For plug-ins, while `holding`: try one step as a batch and the plain way, and then undo it."""
        lengths = [len(segment["new"]) for segment in schedules[0].segments]
        usual = [[schedule.segments[lengths.index(max(lengths))]] for schedule in schedules]
        chunk, first = next(chunks(self.runs, usual, rows_a_chunk=1)), self.runs[0]
        start, generators = tree_map(torch.clone, self._changing), _generator_states(first)

        def batched() -> None:
            self._step(*self.load(chunk))
            if first.method.period:
                self.periodic()

        def plainly() -> None:
            for lane, run in enumerate(self.runs):
                trainer = PlainTrainer(run)
                trainer.step(*trainer.load({key: tensor[lane, None] for key, tensor in chunk.items()}))
                if run.method.period:
                    trainer.periodic()
                run.check()
                run.rules.enforce()
            self._gather()

        name = disagreement(self._changing, batched, plainly)
        if _generator_states(first) != generators:
            raise ShortcutError(suspects(first.cell), "it draws random numbers in a step: use `draw_random`")
        if name or len({run.rules.structure for run in self.runs if run.rules.watching}) > 1:
            reason = f"a step in a batch differs from the plain step, in {name or 'the network'}"
            raise ShortcutError(suspects(first.cell), reason)
        for key, tensor in self._changing.items():
            tensor.copy_(start[key])

    def _net_tensors(self, run: Run) -> Tensors:
        return {key: tensor for key, tensor in run.net.tensors().items() if key not in self._shared}

    def _gather(self) -> None:
        rates = self._lanes["rate"]["lr"]
        rates.copy_(rates.new_tensor([float(run.net.lr) for run in self.runs]))
        for lane, run in enumerate(self.runs):
            for group, tensors in (("net", self._net_tensors(run)), ("state", run.state)):
                for key, tensor in tensors.items():
                    self._lanes[group][key][lane].copy_(tensor)

    def _step(self, inputs: Inputs) -> None:
        self._map(Step.take, inputs)

    def _map(self, work: Callable[..., Any], *inputs: Any) -> Any:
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
            return torch.vmap(in_lane)(self._lanes, *inputs)
        # One lane needs no vmap. Under it, its convolutions would keep their channels last, which vmap's
        # BatchNorm cannot hand to cuDNN.
        return tree_map(lambda t: t[None], in_lane(*tree_map(lambda t: t[0], (self._lanes, *inputs))))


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


def _generator_states(run: Run) -> list[object]:
    states = [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if run.net.weights.is_cuda else [])]
    return [random.getstate(), repr(tuple(np.random.get_state())[2:]), *(state.tolist() for state in states)]


def _is_at(tensor: torch.Tensor, other: torch.Tensor) -> bool:
    return tensor.data_ptr() == other.data_ptr()


def _stacked(groups: list[Tensors]) -> Tensors:
    return {key: torch.stack([group[key] for group in groups]) for key in groups[0]}
