import math

import numpy as np

from raycl.memory.base import Memory, Offer, Writer, writer


@writer("task-balanced")
class TaskBalanced(Writer):
    """An equal share of the slots for each of the run's tasks, with a uniform sample of it, as GEM keeps."""

    def write(self, memory: Memory, offer: Offer, rng: np.random.Generator) -> Memory:
        share = math.ceil((memory.capacity - memory.claimed) / offer.tasks_left)
        samples = np.concatenate([memory.samples, rng.permutation(offer.samples)[:share]])
        return memory.replace(samples=samples, claimed=memory.claimed + share)
