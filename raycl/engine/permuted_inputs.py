"""Test inputs for a network whose first layers are linear.

Testing is most of a permuted run. Since x[:, p] Wᵀ = x W[:, p⁻¹]ᵀ, the test images are prepared once for
all tasks and the weights are permuted instead. Digits are four fifths zeros, so on a CPU the product is
sparse: each row is a weighted bag of the weight columns of its non-zero pixels.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from raycl.models.kernels import linear

SPARSE_BELOW = 0.3  # the share of non-zero inputs under which bags beat a dense product
BLOCK = 64  # outputs summed at a time: they fit the vector registers, and their weights fit the L2 cache


class Bags:
    """Rows as their non-zero values. A last input of 1 carries the bias."""

    def __init__(self, x: Tensor) -> None:
        x = F.pad(x, (0, 1), value=1)
        rows, columns = x.nonzero(as_tuple=True)
        self.columns, self.values = columns.int(), x[rows, columns]
        self.starts = torch.searchsorted(rows, torch.arange(len(x))).int()

    def times(self, block: Tensor) -> Tensor:
        return F.embedding_bag(self.columns, block, self.starts, mode="sum", per_sample_weights=self.values)


def prepared(x: Tensor) -> Tensor | Bags:
    return Bags(x) if x.device.type == "cpu" and x.count_nonzero() < SPARSE_BELOW * x.numel() else x


@dataclass
class PermutedInput:
    """Stands in for `rows[:, permutation]` on its way to `nn.Linear` layers."""

    inverse: Tensor  # of the permutation
    rows: Tensor | Bags = field(init=False)
    _weights: dict[tuple[int, bool], list[Tensor]] = field(default_factory=dict)

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Tensor], types: object, args: tuple[Any, ...], _: object = None
    ) -> Any:
        return cls._linear(*args) if function is F.linear else NotImplemented

    def _linear(self, weight: Tensor, bias: Tensor) -> Tensor:
        rows = self.rows
        key = id(weight), isinstance(rows, Bags)
        if isinstance(rows, Bags):
            if key not in self._weights:
                table = torch.cat([F.embedding(self.inverse, weight.T.contiguous()), bias[None]])
                self._weights[key] = [block.contiguous() for block in table.split(BLOCK, dim=1)]
            return torch.cat([rows.times(block) for block in self._weights[key]], dim=1)
        if key not in self._weights:
            self._weights[key] = [weight[:, self.inverse]]
        return linear(rows, self._weights[key][0], bias)
