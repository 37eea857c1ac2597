from typing import ClassVar

import numpy as np

from raycl.memory.base import Memory, Offer, Writer, writer


@writer("ring")
class Ring(Writer):
    """The last n samples seen of each class of each task.

    From Lopez-Paz and Ranzato (2017). A subclass keeps the n with the highest `priority` instead.
    """

    divides = True
    # The slots that later tasks have not claimed yet hold a uniform sample of the task just finished.
    fills_spare_slots: ClassVar[bool] = False

    def priority(self, offer: Offer) -> np.ndarray:
        """One score a sample. Of equal scores, the one seen first wins."""
        return np.arange(len(offer.samples))

    def write(self, memory: Memory, offer: Offer, rng: np.random.Generator) -> Memory:
        assert offer.per_class is not None
        ranked = np.argsort(-self.priority(offer), kind="stable")
        best = np.concatenate([ranked[offer.labels[ranked] == c][: offer.per_class] for c in offer.classes])
        pinned = np.concatenate([memory.samples[: memory.pinned], offer.samples[best]])
        claimed = memory.claimed + offer.per_class * len(offer.classes)
        spare = memory.capacity - claimed if self.fills_spare_slots else 0
        filler = rng.permutation(np.delete(offer.samples, best))[:spare]
        return memory.replace(
            samples=np.concatenate([pinned, filler]),
            pinned=len(pinned),
            claimed=claimed,
        )
