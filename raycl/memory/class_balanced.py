from typing import Literal

import numpy as np

from raycl.component import setting
from raycl.memory.base import Memory, Offer, Writer, writer


@writer("class-balanced")
class ClassBalanced(Writer):
    """Equal shares for the classes seen so far, each a uniform sample of its class (Prabhu et al., 2020).

    Every sample draws a lot. Each class's lowest lot is kept, then each one's second lowest, and so on until
    the memory is full. What was dropped would never be chosen again, so this holds for a class that returns.
    """

    write_after: Literal["task", "step"] = setting(
        default="task", neutral="task", help="after every step, the current task is replayed too"
    )

    @property
    def every_step(self) -> bool:
        return self.write_after == "step"

    def place(
        self, memory: Memory, labels: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, Memory]:
        """Each sample joins the memory, and the highest lot among the largest classes leaves it."""
        size, slots = len(memory), np.full(len(labels), -1)
        room = min(memory.capacity, size + len(labels))
        held, lots = np.zeros(room + 1, np.int64), np.zeros(room + 1)  # the last is for the newcomer
        held[:size], lots[:size] = memory.notes.get("labels", []), memory.notes.get("lots", [])
        for number, newcomer in enumerate(zip(labels, rng.random(len(labels)), strict=True)):
            slot = min(size + number, room)
            held[slot], lots[slot] = newcomer
            if slot == room:
                slot = int((np.bincount(held)[held] + lots).argmax())
                held[slot], lots[slot] = newcomer
            slots[number] = slot if slot < room else -1
        return slots, memory.replace(notes={"labels": held[:room], "lots": lots[:room]})

    def write(self, memory: Memory, offer: Offer, rng: np.random.Generator) -> Memory:
        samples = np.concatenate([memory.samples, offer.samples])
        labels = np.concatenate([memory.notes.get("labels", []), offer.labels])
        lots = np.concatenate([memory.notes.get("lots", []), rng.random(len(offer.samples))])
        by_class = np.lexsort((lots, labels))
        rank = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
        kept = by_class[np.lexsort((lots[by_class], rank))][: memory.capacity]
        return memory.replace(samples=samples[kept], notes={"labels": labels[kept], "lots": lots[kept]})
