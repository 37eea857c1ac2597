"""One run's state, and what happens to it between tasks."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from raycl.data import Batch
from raycl.engine.contract import named, shape_error
from raycl.engine.evaluation import accuracies, chunk_rows
from raycl.engine.feed import Feed, Resident
from raycl.engine.kept import KEPT, moved
from raycl.engine.schedule import Schedule, schedule
from raycl.engine.taped import TapedNet
from raycl.memory import Memory, Offer
from raycl.memory.base import checked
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
        self.net.watchful = not (cell.method.is_built_in() and cell.network.is_built_in())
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
        method, samples = self.cell.method, self._samples(self.stage)
        if self.stage == 0 and not self.cell.network.is_built_in() and method.trains:
            self._check_network(samples[:2])
        if method.passes_over_memory:
            self._write(self._shuffled(self.stage))
            samples = self.memory.samples
        self.seed_torch("start", self.stage)
        method.start_task(self.net, self._view(self.stage), self.state)
        if method.keeps_with_rows and KEPT not in self.state:
            slots = min(self.memory.capacity, sum(len(task.train) for task in self.tasks))
            like = self._keep(samples[:1])
            self.state[KEPT] = like.new_zeros(slots + 1, *like.shape[1:])
        self._check_state()
        return schedule(self.spec, self.number, samples, self.memory)

    def end_task(self, steps: Schedule) -> None:
        """Write the memory, tell the method, and test."""
        method, net = self.cell.method, self.net
        self.steps += steps.steps
        self.diverged = not bool(net.loss_sum.isfinite() & (net.weights.abs() <= WEIGHT_LIMIT).all())
        if self.diverged:
            return
        with self.timing("train"):
            self.seed_torch("end", self.stage)
            self.memory = steps.memory
            if method.replays and not (self.cell.writes_every_step or method.passes_over_memory):
                self._write(steps.seen)
            method.end_task(net, self._view(self.stage), self.state)
            self._check_state()
        with self.timing("test"):
            known = self.matrix[-1] if method.keeps_past and self.matrix else []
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
        notes = {key: torch.tensor(array) for key, array in self.memory.notes.items()}
        memory = vars(self.memory) | {"samples": torch.tensor(self.memory.samples), "notes": notes}
        counters = {"matrix": self.matrix, "steps": self.steps, "seconds": dict(self.seconds)}
        return {"learned": self.learned(), "memory": memory, **counters}

    def resume(self, checkpoint: dict[str, Any]) -> None:
        for stage in range(len(checkpoint["matrix"])):  # a method may have grown the network
            self.seed_torch("start", stage)
            state = {
                key: t.to(self.feed.data.device, copy=True)
                for key, t in checkpoint["learned"]["state"].items()
            }
            self.cell.method.start_task(self.net, self._view(stage), state)
        self.adopt(checkpoint["learned"])
        memory = checkpoint["memory"]
        notes = {key: tensor.numpy() for key, tensor in memory["notes"].items()}
        self.memory = Memory(**memory | {"samples": memory["samples"].numpy(), "notes": notes})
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

    def _write(self, samples: np.ndarray) -> None:
        writer, replay, before = self.cell.writer, self.cell.replay, self.memory
        assert writer and replay
        offer = Offer(
            samples=samples,
            labels=self.feed.labels(samples),
            classes=self._view(self.stage).classes,
            per_class=replay.per_class,
            features=lambda: self._each(samples, lambda batch: self.net.features(batch.x)).cpu().numpy(),
            logits=lambda: self._each(samples, self.net.logits).cpu().numpy(),
        )
        written = writer.write(before, offer, generator(self.spec.seed, "memory", self.number))
        self.memory = checked(named(writer), written, before, offer)
        if KEPT in self.state:
            self.state[KEPT] = moved(self.state[KEPT], before.samples, self.memory.samples, self._keep)

    def _keep(self, samples: np.ndarray) -> Tensor:
        return self._each(samples, lambda batch: self.cell.method.keep(self.net, batch, self.state))

    def _each(self, samples: np.ndarray, function: Callable[[Batch], Tensor]) -> Tensor:
        return torch.cat([function(batch) for batch in self.feed.batches(samples, chunk_rows(self.feed))])

    def _check_network(self, samples: np.ndarray) -> None:
        outputs = self._each(samples, lambda batch: self.net(batch.x))
        wanted = len(samples), self.cell.outputs
        if outputs.shape != wanted:
            raise shape_error(self.cell.network, "its module", wanted, outputs)

    def _check_state(self) -> None:
        for key, value in self.state.items():
            if not isinstance(value, Tensor):
                raise TypeError(
                    f"{named(self.cell.method)}: state holds tensors only, but {key!r} is a "
                    f"{type(value).__name__}. For a copy of the network, keep net.snapshot()"
                )
            self.state[key] = value.to(self.feed.data.device)
