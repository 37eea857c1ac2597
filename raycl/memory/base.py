"""The contract of a writer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from raycl.component import Component, Registry


@dataclass(frozen=True, eq=False)
class Memory:
    """A memory holds sample numbers, never pixels. A number stands for one row as one task shows it."""

    capacity: int
    samples: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    offered: int = 0  # samples that a reservoir has been offered
    pinned: int = 0  # the first so many samples are kept for good
    claimed: int = 0  # slots that belong to the classes seen so far; a small class leaves some empty
    notes: Mapping[str, np.ndarray] = field(default_factory=dict)  # whatever else a writer must remember

    def __len__(self) -> int:
        return len(self.samples)

    def replace(self, **fields: Any) -> "Memory":
        return replace(self, **fields)


@dataclass(frozen=True, eq=False)
class Offer:
    """The training samples of the task that has just ended, in the order last seen."""

    samples: np.ndarray
    labels: np.ndarray
    classes: tuple[int, ...]
    per_class: int | None  # slots for each class of each task, if the capacity divides evenly
    # One row a sample, in eval mode: the head's input, and the logits within the task's head.
    features: Callable[[], np.ndarray]
    logits: Callable[[], np.ndarray]
    tasks_left: int = 1  # this one and those after it


class Writer(Component):
    # It gives every class of every task the same number of slots, so the capacity must divide evenly.
    divides: ClassVar[bool] = False

    def write(self, memory: Memory, offer: Offer, rng: np.random.Generator) -> Memory:
        """The memory after a task."""
        raise NotImplementedError

    @property
    def every_step(self) -> bool:
        """Whether the engine writes by `place` after every step, in place of `write` after every task."""
        return False

    def place(
        self, memory: Memory, labels: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, Memory]:
        """The slot that each of the next samples takes, or −1. Empty slots fill in order.

        With them comes the memory after those samples, in all but its `samples`.
        """
        raise NotImplementedError


def checked(name: str, written: Memory, before: Memory, offer: Offer) -> Memory:
    """What a writer gave, if it kept to the contract."""
    if not isinstance(written, Memory):
        raise TypeError(
            f"{name}: write must return memory.replace(samples=...), not {type(written).__name__}"
        )
    samples = np.asarray(written.samples)
    if len(samples) > before.capacity:
        raise ValueError(
            f"{name} kept {len(samples)} samples in {before.capacity} slots: keep at most memory.capacity"
        )
    if samples.ndim != 1 or not np.isin(samples, np.concatenate([before.samples, offer.samples])).all():
        raise ValueError(f"{name} must keep a flat array of values from memory.samples and offer.samples")
    return written.replace(capacity=before.capacity, samples=samples.astype(np.int64))


def put(held: np.ndarray, samples: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """`held` after the samples have taken their slots in turn."""
    samples, slots = samples[slots >= 0][::-1], slots[slots >= 0][::-1]
    slots, last = np.unique(slots, return_index=True)
    result = np.empty(max(len(held), slots.max(initial=-1) + 1), np.int64)
    result[: len(held)] = held
    result[slots] = samples[last]
    return result


writer: Registry[Writer] = Registry("writer", Writer)
