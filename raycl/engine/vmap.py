"""The steps of a batch of runs: in lanes, and on a GPU replayed as a graph."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch.utils._pytree import tree_map

from raycl.engine.agreement import disagreement
from raycl.engine.contract import ShortcutError
from raycl.engine.graphs import Graphed
from raycl.engine.group import Grouping
from raycl.engine.inputs import Inputs, Tensors, chunks, each_step
from raycl.engine.lanes import Lanes, in_lanes
from raycl.engine.loop import PlainTrainer, Step
from raycl.engine.rules import suspects
from raycl.engine.run import Run
from raycl.engine.schedule import Schedule
from raycl.models import Net


class VmapTrainer:
    """Applies `Step` to the same lanes for task after task, so that one graph can serve them all."""

    chunk_rows = 1000

    def __init__(self, runs: list[Run], graphs: bool) -> None:
        self.runs, self.lanes = runs, Lanes(runs)
        self._changing = {
            f"{group}[{key!r}]": tensor
            for group in ("settings", "rate", "net", "state")
            for key, tensor in self.lanes.tensors[group].items()
            if key != "loss_sum"
        }
        self._graphed = Graphed(self._step, self._changing) if graphs else None
        self.step: Callable[[Inputs], None] = self._graphed or self._step

    @contextmanager
    def holding(self) -> Iterator[None]:
        """For a task's steps, the runs' tensors are in the lanes."""
        self.lanes.gather()
        yield
        self.lanes.scatter()
        for run in self.runs:
            run.batch_runs = max(run.batch_runs, len(self.runs))

    def load(self, chunk: Tensors) -> list[Inputs]:
        return each_step(self.lanes.map(Step.load, chunk), axis=1)

    def periodic(self) -> None:
        self.lanes.map(Step.periodic)

    def pause(self) -> Grouping:
        self.lanes.scatter()
        return in_lanes

    def close(self) -> None:
        if self._graphed:
            self._graphed.close()

    def rehearse(self, schedules: list[Schedule]) -> None:
        """For plug-ins, while `holding`: try one step as a batch and the plain way, and then undo it."""
        if any(_has_gradient_hooks(run.net) for run in self.runs):  # one step may not show what they do
            raise ShortcutError(
                suspects(self.runs[0].cell), "it has gradient hooks, which a batch cannot call"
            )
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
            self.lanes.gather()

        name = disagreement(self._changing, batched, plainly)
        if _generator_states(first) != generators:
            raise ShortcutError(suspects(first.cell), "it draws random numbers in a step: use `draw_random`")
        if name or len({run.rules.structure for run in self.runs if run.rules.watching}) > 1:
            reason = f"a step in a batch differs from the plain step, in {name or 'the network'}"
            raise ShortcutError(suspects(first.cell), reason)
        for key, tensor in self._changing.items():
            tensor.copy_(start[key])

    def _step(self, inputs: Inputs) -> None:
        self.lanes.map(Step.take, inputs)


def _has_gradient_hooks(net: Net) -> bool:
    holders = net.weights, *net.layout.trained, *net.module.modules(), *net.own.modules()
    kinds = "_backward_hooks", "_backward_pre_hooks", "_post_accumulate_grad_hooks"
    return any(getattr(holder, kind, None) for holder in holders for kind in kinds)


def _generator_states(run: Run) -> list[object]:
    states = [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if run.net.weights.is_cuda else [])]
    return [random.getstate(), repr(tuple(np.random.get_state())[2:]), *(state.tolist() for state in states)]
