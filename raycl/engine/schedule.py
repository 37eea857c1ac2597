"""A task's steps as sample numbers, made before any of them is taken.

Writers, memory sizes and seeds change only these indices, which is why such runs can train as one batch.
"""

from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from raycl.memory import Memory
from raycl.memory.base import put
from raycl.seeding import generator
from raycl.spec import RunSpec


@dataclass(frozen=True)
class Segment:
    """Consecutive steps with batches of one shape."""

    new: np.ndarray  # (steps, new rows)
    old: np.ndarray  # (steps, memory rows), which may be none


@dataclass(frozen=True)
class Schedule:
    segments: list[Segment]
    seen: np.ndarray  # the task's samples, in the order of the last epoch
    memory: Memory  # after the last step; it differs from the one before only if written every step

    @property
    def shape(self) -> tuple[tuple[int, ...], ...]:
        return tuple((*segment.new.shape, segment.old.shape[1]) for segment in self.segments)

    @property
    def steps(self) -> int:
        return sum(len(segment.new) for segment in self.segments)


def schedule(spec: RunSpec, number: int, samples: np.ndarray, memory: Memory) -> Schedule:
    """The steps of the task with this number."""
    training, writer, replay = spec.cell.training, spec.cell.writer, spec.cell.replay
    order = generator(spec.seed, "order", number)
    epochs = [order.permutation(samples) for _ in range(training.epochs)]
    size = min(training.batch_size, len(samples))
    new = np.concatenate([_padded(epoch, size) for epoch in epochs])
    draws, wanted = generator(spec.seed, "replay", number), replay.replay_batch if replay else 0

    old = np.full((len(new), wanted), -1)
    step = 0
    if writer and writer.every_step:
        slots = _padded(writer.place(memory, len(samples), generator(spec.seed, "memory", number)), size)
        held = memory.samples
        for step, placed in enumerate(slots, start=1):
            drawn = draws.choice(held, min(wanted, len(held)), replace=False)
            old[step - 1, : len(drawn)] = drawn
            held = put(held, new[step - 1], placed)
        memory = replace(memory, samples=held, offered=memory.offered + len(samples))
    count = min(wanted, len(memory))
    old[step:, :count] = memory.samples[draw(len(memory), count, len(new) - step, draws)]

    segments, start = [], 0
    shapes = zip((new >= 0).sum(1).tolist(), (old >= 0).sum(1).tolist(), strict=True)
    for (rows, old_rows), alike in groupby(shapes):
        end = start + len(list(alike))
        segments.append(Segment(new[start:end, :rows], old[start:end, :old_rows]))
        start = end
    return Schedule(segments, epochs[-1], memory)


def draw(slots: int, count: int, steps: int, rng: np.random.Generator) -> np.ndarray:
    """(steps, count) slots, uniform and without replacement in each step, by Floyd's algorithm."""
    chosen = np.empty((steps, count), np.int64)
    for column, top in enumerate(range(slots - count, slots)):
        pick = rng.integers(top + 1, size=steps)
        chosen[:, column] = np.where((chosen[:, :column] == pick[:, None]).any(1), top, pick)
    return rng.permuted(chosen, axis=1)


def _padded(values: np.ndarray, size: int) -> np.ndarray:
    """Rows of `size`, with −1 filling the last."""
    return np.concatenate([values, np.full(-len(values) % size, -1)]).reshape(-1, size)
