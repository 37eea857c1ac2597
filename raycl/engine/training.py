"""The steps of one task, for one run or for a batch of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from raycl.data import Batch
from raycl.engine.feed import Feed
from raycl.engine.kept import KEPT
from raycl.engine.run import Run
from raycl.engine.schedule import Schedule
from raycl.methods import Method, State
from raycl.models import Net
from raycl.seeding import generator

Tensors = dict[str, Tensor]
# The batches of some steps, as {"new": tensors, "old": tensors, "slots": tensors}; or of one step.
Batches = dict[str, Tensors]


@dataclass(frozen=True)
class Learner:
    """The work of one run. A batch of runs is this under `vmap`."""

    method: Method
    net: Net
    state: State
    feed: Feed

    def load(self, chunk: Tensors) -> Batches:
        """The batches of some steps, from their (steps, rows) sample numbers and their noise."""
        batches = {name: self.feed.train(chunk[name].flatten()) for name in ("new", "old") if name in chunk}
        if "old" in batches:
            noise = chunk["noise"].view(batches["old"].x.shape) if "noise" in chunk else None
            batches["old"] = self.method.rehearse(self.net, batches["old"].replace(noise=noise), self.state)
        return {
            name: {key: tensor.unflatten(0, chunk[name].shape) for key, tensor in batch.tensors().items()}
            for name, batch in batches.items()
        } | {"slots": {name: chunk[f"{name} slots"] for name in batches if f"{name} slots" in chunk}}

    def step(self, batches: Batches) -> None:
        new, slots = Batch(**batches["new"]), batches["slots"]
        kept = self.state[KEPT][slots["old"]] if "old" in slots else None
        old = Batch(**batches["old"], kept=kept) if "old" in batches else None
        if "new" in slots:
            self.state[KEPT].index_put_((slots["new"],), self.method.keep(self.net, new, self.state))
        self.method.update(self.net, new, old, self.state)

    def periodic(self) -> None:
        self.method.periodic(self.net, self.state)


class Trainer(Protocol):
    """Trains some runs. Arrays given to `load` have the runs on their first axis."""

    runs: list[Run]
    chunk_rows: int  # about this many rows a run are loaded at once

    def load(self, chunk: Tensors) -> list[Batches]: ...
    def step(self, batches: Batches) -> None: ...
    def periodic(self) -> None: ...


class Alone:
    """Trains one run, as is fastest on a CPU."""

    chunk_rows = 500

    def __init__(self, run: Run) -> None:
        self.runs = [run]
        self._learner = Learner(run.cell.method, run.net, run.state, run.feed)
        self.step, self.periodic = self._learner.step, self._learner.periodic

    def load(self, chunk: Tensors) -> list[Batches]:
        return each_step(self._learner.load({key: tensor[0] for key, tensor in chunk.items()}), axis=0)


def each_step(batches: Batches, axis: int) -> list[Batches]:
    steps: list[Batches] = [{name: {} for name in batches} for _ in range(batches["new"]["y"].shape[axis])]
    for name, tensors in batches.items():
        for key, tensor in tensors.items():
            for step, part in zip(steps, tensor.unbind(axis), strict=True):
                step[name][key] = part
    return steps


def train(trainer: Trainer, schedules: list[Schedule], advance: Callable[[float], None]) -> None:
    """Take a task's steps. The schedules have one shape. `advance` hears what share of the task is done."""
    first = trainer.runs[0]
    method, feed = first.cell.method, first.feed
    seeds = [run.spec.seed for run in trainer.runs]
    noise = {seed: generator(seed, "noise", first.number) for seed in seeds}
    first.seed_torch("steps", first.stage)
    period, taken, total = method.period, 0, schedules[0].steps
    for segments in zip(*(schedule.segments for schedule in schedules), strict=True):
        rows = {key: array.shape[1] for key, array in segments[0].items()}
        size = max(1, trainer.chunk_rows // (rows["new"] + rows.get("old", 0)))
        for start in range(0, len(segments[0]["new"]), size):
            arrays = {key: np.stack([each[key][start : start + size] for each in segments]) for key in rows}
            chunk = {key: torch.from_numpy(array).to(feed.data.device) for key, array in arrays.items()}
            if "old" in rows and method.noisy:
                chunk["noise"] = _noise(noise, seeds, arrays["old"][0].size, feed)
            for batches in trainer.load(chunk):
                trainer.step(batches)
                taken += 1
                if period and (taken % period == 0 or taken == total):
                    trainer.periodic()
            advance(taken / total)


def _noise(generators: dict[int, np.random.Generator], seeds: list[int], rows: int, feed: Feed) -> Tensor:
    """Drawn by NumPy, once a seed: the same on any device, however the steps are chunked."""
    shape = rows, feed.data.source.width
    draws = {
        seed: torch.from_numpy(rng.standard_normal(shape, np.float32)) for seed, rng in generators.items()
    }
    draws = {seed: tensor.to(feed.data.device, feed.dtype) for seed, tensor in draws.items()}
    return torch.stack([draws[seed] for seed in seeds])
