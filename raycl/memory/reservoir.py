from typing import Literal

import numpy as np

from raycl.component import setting
from raycl.memory.base import Memory, Offer, Writer, put, writer


@writer("reservoir")
class Reservoir(Writer):
    """A uniform sample of the whole stream.

    Algorithm R (Vitter, 1985): once the memory is full, the i-th sample replaces a random slot with
    probability capacity / i. Each sample is offered once, however many epochs there are.
    """

    write_after: Literal["task", "step"] = setting(
        default="task", help="after every step, the current task is replayed too"
    )

    @property
    def every_step(self) -> bool:
        return self.write_after == "step"

    def place(
        self, memory: Memory, labels: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, Memory]:
        position = memory.offered + np.arange(len(labels))
        slots = np.where(position < memory.capacity, position, rng.integers(position + 1))
        return np.where(slots < memory.capacity, slots, -1), memory.replace(
            offered=memory.offered + len(labels)
        )

    def write(self, memory: Memory, offer: Offer, rng: np.random.Generator) -> Memory:
        slots, after = self.place(memory, offer.labels, rng)
        return after.replace(samples=put(memory.samples, offer.samples, slots))
