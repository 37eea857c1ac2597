"""The values that a method keeps with each memory row, such as DER++'s logits.

They are a table in the method's state, with a row for each slot and a last one for what is not kept.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

KEPT = "kept with memory rows"


def put_values(table: Tensor, slots: Tensor, values: Tensor) -> None:
    """Slot −1 is for rows that the memory did not take. A GPU writes those in any order, so it is cleared."""
    table.index_put_((slots,), values)
    table[-1].zero_()


def moved(
    table: Tensor, before: np.ndarray, after: np.ndarray, keep: Callable[[np.ndarray], Tensor]
) -> Tensor:
    """The table for a memory that held some samples and now holds others. `keep` serves the newcomers."""
    slots = {sample: slot for slot, sample in enumerate(before.tolist())}
    origins = np.array([slots.get(sample, -1) for sample in after.tolist()], np.int64)
    result = torch.zeros_like(table)
    result[: len(after)] = table[torch.from_numpy(origins)]
    if (origins < 0).any():
        result[torch.from_numpy(np.flatnonzero(origins < 0))] = keep(after[origins < 0])
    return result
