"""One run's state, and what happens to it between tasks."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from raycl.data import Batch
from raycl.engine.evaluation import accuracies, chunk_rows
from raycl.engine.feed import Feed, Resident
from raycl.engine.schedule import Schedule, schedule
from raycl.engine.taped import TapedNet
from raycl.memory import Memory, Offer
from raycl.methods import State, TaskView
from raycl.seeding import generator
from raycl.spec import RunSpec

WEIGHT_LIMIT = 1e6  # a run with a weight beyond this has diverged


class Run:
    """A run goes through stages: its tasks, or all of them at once if its method is joint."""

    def __init__(self, spec: RunSpec, data: Resident) -> None:
        self.spec, self.cell = spec, spec.cell
        cell = spec.cell
        self.tasks = cell.stream.build(cell.source, data.arrays, spec.seed)
        count = len(self.tasks)
        self.stages = [range(count)] if cell.method.joint else [range(i, i + 1) for i in range(count)]
        self.feed = Feed.of(cell, self.tasks, data)
        like = torch.empty(0, dtype=self.feed.dtype, device=data.device)
        self.net = TapedNet(self.new_module(0), cell.source.classes, cell.optimizer, cell.training.lr, like)
        self.state: State = {}
        self.memory = Memory(cell.replay.buffer_size if cell.replay else 0)
        self.matrix: list[list[float]] = []
        self.steps = 0
        self.diverged = False
        self.seconds: dict[str, float] = Counter()  # type: ignore[assignment]

    @property
    def stage(self) -> int:
        return len(self.matrix)

    @property
    def finished(self) -> bool:
        return self.diverged or self.stage == len(self.stages)

    @property
    def number(self) -> int:
        """What this stage's generators are seeded by."""
        return self.tasks[self.stage].number

    def new_module(self, stage: int) -> torch.nn.Module:
        self.seed_torch("module", stage)
        rng = generator(self.spec.seed, "weights", self.tasks[stage].number)
        return self.cell.network.build(self.cell.source.shape, self.cell.outputs, rng)

    def seed_torch(self, purpose: str, stage: int) -> None:
        """raycl draws nothing from torch's own generator, but a plug-in may: dropout does."""
        torch.manual_seed(int(generator(self.spec.seed, purpose, self.tasks[stage].number).integers(2**62)))

    def start_task(self) -> Schedule:
        self.seed_torch("start", self.stage)
        self.cell.method.start_task(self.net, self._view(self.stage), self.state)
        return schedule(self.spec, self.number, self._samples(self.stage), self.memory)

    def end_task(self, steps: Schedule) -> None:
        """Write the memory, tell the method, and test."""
        self.steps += steps.steps
        self.diverged = not bool(
            self.net.loss_sum.isfinite() & (self.net.weights.abs().max() <= WEIGHT_LIMIT)
        )
        if self.diverged:
            return
        with self.timing("train"):
            self.seed_torch("end", self.stage)
            self.memory = steps.memory
            writer = self.cell.writer
            if writer and not writer.every_step:
                rng = generator(self.spec.seed, "memory", self.number)
                self.memory = writer.write(self.memory, self._offer(steps.seen), rng)
                if len(self.memory) > self.memory.capacity:
                    raise ValueError(
                        f"{writer.name} kept {len(self.memory)} samples in {self.memory.capacity} slots"
                    )
            self.cell.method.end_task(self.net, self._view(self.stage), self.state)
        with self.timing("test"):
            known = self.matrix[-1] if self.cell.method.keeps_past and self.matrix else []
            self.matrix.append(known + accuracies(self, range(len(known), self.stages[self.stage].stop)))

    @contextmanager
    def timing(self, what: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[what] += time.perf_counter() - start

    def learned(self) -> dict[str, dict[str, Tensor]]:
        """A copy of all that training steps change."""
        groups = {"net": self.net.tensors(), "state": self.state}
        return {name: {key: t.detach().clone() for key, t in group.items()} for name, group in groups.items()}

    def adopt(self, learned: dict[str, dict[str, Tensor]]) -> None:
        for key, tensor in self.net.tensors().items():
            tensor.copy_(learned["net"][key])
        self.state = {key: t.to(self.feed.data.device, copy=True) for key, t in learned["state"].items()}

    def checkpoint(self) -> dict[str, Any]:
        memory = vars(self.memory) | {"samples": torch.from_numpy(self.memory.samples)}
        counters = {"matrix": self.matrix, "steps": self.steps, "seconds": dict(self.seconds)}
        return {"learned": self.learned(), "memory": memory, **counters}

    def resume(self, checkpoint: dict[str, Any]) -> None:
        for stage in range(len(checkpoint["matrix"])):  # a method may have grown the network
            self.cell.method.start_task(self.net, self._view(stage), self.state)
        self.adopt(checkpoint["learned"])
        self.memory = replace(Memory(**checkpoint["memory"]), samples=checkpoint["memory"]["samples"].numpy())
        self.matrix, self.steps = checkpoint["matrix"], checkpoint["steps"]
        self.seconds.update(checkpoint["seconds"])

    def _samples(self, stage: int) -> np.ndarray:
        return np.concatenate([self.feed.samples(i, self.tasks[i].train) for i in self.stages[stage]])

    def _view(self, stage: int) -> TaskView:
        return TaskView(
            index=stage,
            classes=tuple(sorted({c for i in self.stages[stage] for c in self.tasks[i].classes})),
            batches=lambda size: self.feed.batches(self._shuffled(stage), size),
            new_module=partial(self.new_module, stage),
            rng=generator(self.spec.seed, "method", self.tasks[stage].number),
        )

    def _shuffled(self, stage: int) -> np.ndarray:
        return generator(self.spec.seed, "order", self.tasks[stage].number).permutation(self._samples(stage))

    def _offer(self, samples: np.ndarray) -> Offer:
        def scores(function: Callable[[Batch], Tensor]) -> np.ndarray:
            batches = self.feed.batches(samples, chunk_rows(self.feed))
            return torch.cat([function(batch) for batch in batches]).cpu().numpy()

        assert self.cell.replay is not None
        return Offer(
            samples=samples,
            labels=self.feed.labels(samples),
            classes=self.tasks[self.stage].classes,
            per_class=self.cell.replay.per_class,
            features=partial(scores, lambda batch: self.net.features(batch.x)),
            logits=partial(scores, self.net.logits),
        )
