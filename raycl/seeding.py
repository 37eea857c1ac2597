"""Every random choice of a run comes from here."""

import zlib

import numpy as np


def generator(seed: int, purpose: str, task: int = 0) -> np.random.Generator:
    """An independent generator for one purpose in one task.

    No state passes between tasks or purposes. So runs with one seed share their tasks, first weights and
    data order whatever their method, and a checkpoint has no generator to save.
    """
    return np.random.default_rng([zlib.crc32(purpose.encode()), task, seed])
