"""A task's steps as sample numbers, made before any of them is taken.

Writers, memory sizes and seeds change only these indices, which is why such runs can train as one batch.
"""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from raycl.memory import Memory
from raycl.memory.base import put
from raycl.seeding import generator
from raycl.spec import RunSpec

# Consecutive steps with batches of one shape, as (steps, rows) arrays. "new" and, unless the memory is empty,
# "old" are samples. For a method that keeps a tensor with each row, "old slots" is where the memory rows are,
# and "new slots" is where a writer that acts every step puts the new ones, or −1.
Segment = dict[str, np.ndarray]


@dataclass(frozen=True)
class Schedule:
    segments: list[Segment]
    seen: np.ndarray  # the task's samples, in the order of the last epoch
    memory: Memory  # after the last step; it differs from the one before only if written every step

    @property
    def shape(self) -> tuple[object, ...]:
        return tuple((key, array.shape) for segment in self.segments for key, array in segment.items())

    @property
    def steps(self) -> int:
        return sum(len(segment["new"]) for segment in self.segments)


def schedule(spec: RunSpec, number: int, samples: np.ndarray, memory: Memory) -> Schedule:
    """The steps of the task with this number."""
    training, writer, method = spec.cell.training, spec.cell.writer, spec.cell.method
    if not (method.trains and len(samples)):
        return Schedule([], samples, memory)
    order = generator(spec.seed, "order", number)
    epochs = [order.permutation(samples) for _ in range(method.passes_over_memory or training.epochs)]
    size = min(training.batch_size, len(samples))
    new = np.concatenate([_padded(epoch, size) for epoch in epochs])
    rng = generator(spec.seed, "replay", number)
    wanted = spec.cell.replayed_rows

    # A step's draws from the memory lie side by side, and −1 pads the rest.
    old, slots = np.full((2, len(new), method.draws * wanted), -1)
    placed = np.full_like(new, -1)
    steps = 0
    if writer and spec.cell.writes_every_step:
        places = _padded(writer.place(memory, len(samples), generator(spec.seed, "memory", number)), size)
        steps, held = len(places), memory.samples
        for step in range(steps):
            count = min(wanted, len(held))
            drawn = np.concatenate([rng.choice(len(held), count, replace=False) for _ in range(method.draws)])
            slots[step, : len(drawn)], old[step, : len(drawn)] = drawn, held[drawn]
            held = put(held, new[step], places[step])
            placed[step] = np.where(held[places[step]] == new[step], places[step], -1)  # a slot's last taker
        memory = memory.replace(samples=held, offered=memory.offered + len(samples))
    count = min(wanted, len(memory))
    drawn = np.hstack([draw(len(memory), count, len(new) - steps, rng) for _ in range(method.draws)])
    slots[steps:, : drawn.shape[1]], old[steps:, : drawn.shape[1]] = drawn, memory.samples[drawn]

    segments, start = [], 0
    shapes = zip((new >= 0).sum(1).tolist(), (old >= 0).sum(1).tolist(), strict=True)
    for (rows, old_rows), alike in groupby(shapes):
        span = slice(start, start := start + len(list(alike)))
        segment = {"new": new[span, :rows], "old": old[span, :old_rows]}
        if method.keeps_with_rows:
            segment["old slots"] = slots[span, :old_rows]
            segment["new slots"] = placed[span, : rows if steps else 0]
        segments.append({key: array for key, array in segment.items() if array.size})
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
