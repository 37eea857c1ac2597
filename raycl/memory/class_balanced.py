import numpy as np

from raycl.memory.base import Memory, Offer, Writer, writer


@writer("class-balanced")
class ClassBalanced(Writer):
    """Equal shares for the classes seen so far, each a uniform sample of its class (Prabhu et al., 2020).

    Every sample draws a lot. Each class's lowest lot is kept, then each one's second lowest, and so on until
    the memory is full. What was dropped would never be chosen again, so this holds for a class that returns.
    """

    def write(self, memory: Memory, offer: Offer, rng: np.random.Generator) -> Memory:
        samples = np.concatenate([memory.samples, offer.samples])
        labels = np.concatenate([memory.notes.get("labels", []), offer.labels])
        lots = np.concatenate([memory.notes.get("lots", []), rng.random(len(offer.samples))])
        by_class = np.lexsort((lots, labels))
        rank = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
        kept = by_class[np.lexsort((lots[by_class], rank))][: memory.capacity]
        return memory.replace(samples=samples[kept], notes={"labels": labels[kept], "lots": lots[kept]})
