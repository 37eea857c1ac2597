"""One run's state, and what happens to it between a task's steps and the next task's."""

import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from raycl.data import Batch
from raycl.engine.contract import named, shape_error
from raycl.engine.feed import Feed, Resident
from raycl.engine.row_values import KEPT, moved
from raycl.engine.rules import Rules
from raycl.engine.schedule import Schedule, schedule
from raycl.engine.scores import Hits, Scores
from raycl.memory import Memory, Offer
from raycl.memory.base import checked
from raycl.methods import Method, State, TaskView
from raycl.models import Net
from raycl.seeding import generator
from raycl.spec import RunSpec

WEIGHT_LIMIT = 1e6  # a run with a weight beyond this has diverged

Learned = dict[str, dict[str, Tensor]]
Output = Callable[[Net, Batch], Tensor]  # what a writer can ask of the network
Outputs = Callable[[Output], np.ndarray]  # gives it, for all of a task's samples


class Run:
    """A run goes through stages: its tasks, or all of them at once if its method is joint."""

    def __init__(self, spec: RunSpec, data: Resident, method: Method | None = None) -> None:
        """`method` stands in for the spec's, to watch what it reads."""
        self.spec, self.cell, cell = spec, spec.cell, spec.cell
        self.method = method or cell.method
        self.rules = Rules(cell, self.method)
        self._seed_globals("layout", 0)
        self.tasks = cell.stream.build(cell.source, data.loaded, spec.seed)
        self.stages = self.method.task_groups(len(self.tasks))
        self.feed = Feed.of(cell, self.tasks, data)
        like = torch.empty(0, dtype=self.feed.dtype, device=data.device)
        self.net = Net(self.new_module(0), cell.source.classes, cell.optimizer, cell.training.lr, like)
        if own := self.method.own_modules(self.net):
            self.net.own.update(own)
            self.net.reset(self.net.module)
        self.rules.watch(self.net)
        self.state: State = {}
        self.memory = Memory(cell.replay.buffer_size if cell.replay else 0)
        self.scores = Scores()
        self.steps = 0
        self.batch_runs = 0  # the most runs in a batch that took its steps, or 0 if none did
        self.diverged = False
        self.seconds: dict[str, float] = Counter()  # type: ignore[assignment]

    @property
    def matrix(self) -> list[list[float]]:
        return self.scores.matrix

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

    @property
    def tested(self) -> range:
        """The tasks that this stage's tests cover."""
        return self.method.tasks_to_test(self.stages[self.stage])

    @cached_property
    def common_test(self) -> bytes | None:
        """A key for the test rows, if every task has the same ones."""
        first = self.tasks[0].test
        return first.tobytes() if all(np.array_equal(first, task.test) for task in self.tasks) else None

    def new_module(self, stage: int) -> torch.nn.Module:
        number = self.tasks[stage].number
        self._seed_globals("module", number)
        rng = generator(self.spec.seed, "weights", number)
        return self.cell.network.build(self.cell.source.shape, self.cell.outputs, rng)

    def seed_globals(self, purpose: str) -> None:
        self._seed_globals(purpose, self.number)

    def start_task(self) -> Schedule:
        method, samples = self.method, self._samples(self.stage)
        self.seed_globals("before")
        if self.stage == 0 and not self.cell.network.is_built_in() and method.trains:
            self._check_network(samples[:2])
        if method.passes_over_memory:
            self._write(self._shuffled(self.stage))
            samples = self.memory.samples
        self.seed_globals("start")
        method.start_task(self.net, self._view(self.stage), self.state)
        if method.keeps_with_rows and KEPT not in self.state:
            slots = min(self.memory.capacity, sum(len(task.train) for task in self.tasks))
            like = self._keep(samples[:1])
            self.state[KEPT] = like.new_zeros(slots + 1, *like.shape[1:])
        self.check()
        return schedule(self.spec, self.number, samples, self.memory, self.feed.labels)

    def after_steps(self, steps: Schedule, sound: bool) -> None:
        self.steps += steps.steps
        self.diverged = not sound
        self.check()
        self.seed_globals("end")

    def write_memory(self, steps: Schedule, outputs: Outputs | None = None) -> None:
        self.memory = steps.memory
        if self.method.replays and not (self.cell.writes_every_step or self.method.passes_over_memory):
            self._write(steps.seen, outputs)

    def end_task(self) -> None:
        self.method.end_task(self.net, self._view(self.stage), self.state)
        self.method.before_test(self.net, self._view(self.stage), self.state)
        self._check_state()

    @contextmanager
    def ready_to_test(self, steps: Schedule, taken: int) -> Iterator[None]:
        """Between two steps. What the method prepares for the test is dropped after it."""
        state, memory = self.state, self.memory
        self.state, self.memory = (
            dict(state),
            memory.replace(samples=steps.held_at.get(taken, steps.memory.samples)),
        )
        self.method.before_test(self.net, self._view(self.stage), self.state)
        yield
        self.state, self.memory = state, memory

    def add_scores(self, hits: Hits | None) -> None:
        """At a task's end. With no hits, the run has diverged."""
        self.check()
        if hits is None:
            self.diverged = True
            return
        self.scores.end_task(self.tasks, self.tested, hits)
        if self.cell.training.eval_every:
            self.scores.add_to_curve(self.steps, self.matrix[-1])

    def check(self) -> None:
        """After a plug-in's code has run: refuse a bad state, and note any rule that it has broken."""
        self._check_state()
        self.rules.check(self.net, self.state)

    def learned(self) -> Learned:
        """A copy of all that training steps change."""
        rate = {"lr": torch.tensor(float(self.net.lr), dtype=torch.float64)}
        groups = {"net": self.net.tensors() | rate, "state": self.state}
        return {name: {key: t.detach().clone() for key, t in group.items()} for name, group in groups.items()}

    def adopt(self, learned: Learned) -> None:
        for key, tensor in self.net.tensors().items():
            tensor.copy_(learned["net"][key])
        self.net.lr = learned["net"]["lr"].item()
        self.state = self._placed(learned["state"])

    def checkpoint(self) -> dict[str, Any]:
        notes = {key: torch.tensor(array) for key, array in self.memory.notes.items()}
        memory = vars(self.memory) | {"samples": torch.tensor(self.memory.samples), "notes": notes}
        counters = {"scores": vars(self.scores), "steps": self.steps, "batch_runs": self.batch_runs}
        return {"learned": self.learned(), "memory": memory, "seconds": dict(self.seconds), **counters}

    def resume(self, checkpoint: dict[str, Any]) -> None:
        for stage in range(len(checkpoint["scores"]["matrix"])):  # a method may have grown the network
            self._seed_globals("start", self.tasks[stage].number)
            self.method.start_task(self.net, self._view(stage), self._placed(checkpoint["learned"]["state"]))
        self.adopt(checkpoint["learned"])
        memory = checkpoint["memory"]
        notes = {key: tensor.numpy() for key, tensor in memory["notes"].items()}
        self.memory = Memory(**memory | {"samples": memory["samples"].numpy(), "notes": notes})
        self.scores = Scores(**checkpoint["scores"])
        self.steps, self.batch_runs = checkpoint["steps"], checkpoint["batch_runs"]
        self.seconds.update(checkpoint["seconds"])

    def _seed_globals(self, purpose: str, task: int) -> None:
        """raycl draws nothing from the global generators, but a plug-in may: dropout does."""
        if not self.rules.watching:
            return
        number = int(generator(self.spec.seed, purpose, task).integers(2**62))
        torch.default_generator.manual_seed(number)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(number)
        random.seed(number)
        np.random.seed(number % 2**32)

    def _placed(self, state: State) -> State:
        return {key: tensor.to(self.feed.data.device, copy=True) for key, tensor in state.items()}

    def _samples(self, stage: int) -> np.ndarray:
        return np.concatenate([self.feed.samples(i, self.tasks[i].train) for i in self.stages[stage]])

    def _view(self, stage: int) -> TaskView:
        return TaskView(
            index=stage,
            classes=tuple(sorted({c for i in self.stages[stage] for c in self.tasks[i].taught})),
            batches=lambda size: self.feed.batches(self._shuffled(stage), size),
            memory=lambda size: self.feed.batches(self.memory.samples, size),
            new_module=partial(self.new_module, stage),
            rng=generator(self.spec.seed, "method", self.tasks[stage].number),
            epochs=self.cell.training.epochs,
            batch_size=self.cell.training.batch_size,
            replay_batch=self.cell.replay.replay_batch if self.cell.replay else 0,
        )

    def _shuffled(self, stage: int) -> np.ndarray:
        return generator(self.spec.seed, "order", self.tasks[stage].number).permutation(self._samples(stage))

    def _write(self, samples: np.ndarray, outputs: Outputs | None = None) -> None:
        def own(of: Output) -> np.ndarray:
            return self._each(samples, partial(of, self.net)).cpu().numpy()

        writer, replay, before = self.cell.writer, self.cell.replay, self.memory
        assert writer and replay
        offer = Offer(
            samples=samples,
            labels=self.feed.labels(samples),
            classes=tuple(sorted({c for i in self.stages[self.stage] for c in self.tasks[i].classes})),
            per_class=replay.per_class,
            tasks_left=len(self.stages) - self.stage,
            features=partial(outputs or own, _features),
            logits=partial(outputs or own, Net.logits),
        )
        written = writer.write(before, offer, generator(self.spec.seed, "memory", self.number))
        self.memory = checked(named(writer), written, before, offer) if self.rules.watching else written
        if KEPT in self.state:
            self.state[KEPT] = moved(self.state[KEPT], before.samples, self.memory.samples, self._keep)

    def _keep(self, samples: np.ndarray) -> Tensor:
        return self._each(samples, lambda batch: self.method.keep(self.net, batch, self.state))

    def _each(self, samples: np.ndarray, function: Callable[[Batch], Tensor]) -> Tensor:
        with self.net.mode(training=False):
            return torch.cat([function(batch) for batch in self.feed.batches(samples, self.feed.pass_rows)])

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


@contextmanager
def timing(runs: Sequence[Run], what: str, out_of: str | None = None) -> Iterator[None]:
    """Share the time of some work among the runs that it was for. It may interrupt work of another kind."""
    start = time.perf_counter()
    yield
    share = (time.perf_counter() - start) / len(runs)
    for run in runs:
        run.seconds[what] += share
        if out_of:
            run.seconds[out_of] -= share


def is_sound(net: Net) -> Tensor:
    return net.loss_sum.isfinite() & (net.weights.abs() <= WEIGHT_LIMIT).all()


def _features(net: Net, batch: Batch) -> Tensor:
    return net.features(batch.x)
