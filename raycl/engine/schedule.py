"""A task's steps as sample numbers, made before any of them is taken.

Writers, memory sizes and seeds change only these indices, which is why such runs can train as one batch.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from raycl.memory import Memory
from raycl.memory.base import put
from raycl.seeding import generator
from raycl.spec import RunSpec, Training

# Consecutive steps with batches of one shape, as (steps, rows) arrays. "new" and, unless the memory is empty,
# "old" are samples. For a method that keeps a tensor with each row, "old slots" is where the memory rows are,
# and "new slots" is where a writer that acts every step puts the new ones, or −1. Under a schedule, "rate" is
# each step's share of the rate.
Segment = dict[str, np.ndarray]


@dataclass(frozen=True)
class Schedule:
    segments: list[Segment]
    seen: np.ndarray  # the task's samples, in the order of the last epoch
    memory: Memory  # after the last step; it differs from the one before only if written every step
    held_at: Mapping[int, np.ndarray] = field(default_factory=dict)  # for tests before that: by steps taken

    @property
    def shape(self) -> tuple[object, ...]:
        return tuple((key, array.shape) for segment in self.segments for key, array in segment.items())

    @property
    def steps(self) -> int:
        return sum(len(segment["new"]) for segment in self.segments)


def schedule(
    spec: RunSpec,
    number: int,
    samples: np.ndarray,
    memory: Memory,
    labels: Callable[[np.ndarray], np.ndarray],
) -> Schedule:
    """The steps of the task with this number."""
    training, writer, method = spec.cell.training, spec.cell.writer, spec.cell.method
    if not (method.trains and len(samples)):
        return Schedule([], samples, memory)
    order, mixed = generator(spec.seed, "order", number), method.memory_use == "mixed"
    rows = np.concatenate([samples, memory.samples]) if mixed else samples
    epochs = [order.permutation(rows) for _ in range(method.passes_over_memory or training.epochs)]
    size = min(training.batch_size, len(rows))
    new = np.concatenate([_padded(epoch, size) for epoch in epochs]).repeat(training.updates, axis=0)
    rng, wanted, earlier = generator(spec.seed, "replay", number), spec.cell.replayed_rows, memory.samples

    def usable(held: np.ndarray) -> np.ndarray:
        if method.replays_current_task:
            return np.arange(len(held))
        return np.flatnonzero(held[: len(earlier)] == earlier)

    # A step's draws from the memory lie side by side, and −1 pads the rest.
    old, slots = np.full((2, len(new), method.draws * wanted), -1)
    placed, steps, held, held_at = np.full_like(new, -1), 0, earlier, {}
    if writer and spec.cell.writes_every_step:  # in the first epoch, after a batch's last update
        places, memory = writer.place(memory, labels(epochs[0]), generator(spec.seed, "memory", number))
        for place in _padded(places, size):
            pool = usable(held)
            for step in range(steps, steps := steps + training.updates):
                picks = [
                    rng.choice(len(pool), min(wanted, len(pool)), replace=False) for _ in range(method.draws)
                ]
                drawn = pool[np.concatenate(picks)]
                slots[step, : len(drawn)], old[step, : len(drawn)] = drawn, held[drawn]
                if step + 1 == steps:
                    held = put(held, new[step], place)
                    placed[step] = np.where(held[place] == new[step], place, -1)  # a slot's last taker
                if training.eval_every and (step + 1) % training.eval_every == 0:
                    held_at[step + 1] = held
        memory = memory.replace(samples=held)
    pool = usable(held)
    if method.memory_use == "whole":
        drawn = np.tile(pool, (len(new) - steps, method.draws))
    else:
        count = min(wanted, len(pool))
        drawn = pool[np.hstack([draw(len(pool), count, len(new) - steps, rng) for _ in range(method.draws)])]
    slots[steps:, : drawn.shape[1]], old[steps:, : drawn.shape[1]] = drawn, held[drawn]

    segments, start, shares = [], 0, rate_shares(training, len(new), len(epochs))
    shapes = zip((new >= 0).sum(1).tolist(), (old >= 0).sum(1).tolist(), strict=True)
    for (new_rows, old_rows), alike in groupby(shapes):
        span = slice(start, start := start + len(list(alike)))
        segment = {"new": new[span, :new_rows], "old": old[span, :old_rows], "rate": shares[span]}
        if method.keeps_with_rows:
            segment["old slots"] = slots[span, :old_rows]
            segment["new slots"] = placed[span, : new_rows if steps else 0]
        segments.append({key: array for key, array in segment.items() if array.size})
    seen = epochs[-1][np.isin(epochs[-1], samples)] if mixed else epochs[-1]
    return Schedule(segments, seen, memory, held_at)


def rate_shares(training: Training, steps: int, epochs: int) -> np.ndarray:
    """Each step's share of the rate, or nothing if it is constant. A cosine falls with every step."""
    done = np.arange(steps)
    if training.schedule == "cosine":
        return (1 + np.cos(np.pi * done / steps)) / 2
    if training.schedule == "steps":
        return training.decay ** (done[:, None] * epochs // steps >= training.milestone_epochs).sum(1)
    return np.empty(0)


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
