"""Rows as a method sees them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from raycl.lazy import torch


@dataclass(frozen=True)
class Batch:
    """n rows. Every tensor is a copy, and has the rows on its first axis."""

    x: torch.Tensor  # (n, width) for a flat network, else (n, channels, height, width)
    y: torch.Tensor  # (n,) class numbers
    task: torch.Tensor  # (n,) the task that each row is from
    head: torch.Tensor | None = None  # (n, classes), true for the classes of the row's own head
    noise: torch.Tensor | None = None  # like x: fresh N(0, I) draws, on the memory rows of a `noisy` method
    target: torch.Tensor | None = None  # whatever `Method.rehearse` puts here
    kept: torch.Tensor | None = None  # on memory rows: what `Method.keep` gave when they were written
    random: torch.Tensor | None = None  # (n, …): what `Method.draw_random` gave for these rows
    unaugmented: torch.Tensor | None = None  # for a method with `two_views`: x, but for `augment`

    def __len__(self) -> int:
        return self.y.shape[0]

    def __getitem__(self, rows: slice | torch.Tensor) -> Batch:
        return self.map(lambda tensor: tensor[rows])

    def __iter__(self) -> Iterator[Batch]:
        """Each row, as a batch of one."""
        return (self[row : row + 1] for row in range(len(self)))

    def __add__(self, other: Batch | None) -> Batch:
        """These rows, then the other's, if there is one. What only one of the two has is left out."""
        if other is None:
            return self
        theirs = other.tensors()
        return Batch(**{k: torch.cat([mine, theirs[k]]) for k, mine in self.tensors().items() if k in theirs})

    def replace(self, **tensors: torch.Tensor | None) -> Batch:
        return replace(self, **tensors)  # type: ignore[arg-type]

    def map(self, function: Callable[[torch.Tensor], torch.Tensor]) -> Batch:
        return Batch(**{key: function(tensor) for key, tensor in self.tensors().items()})

    def tensors(self) -> dict[str, torch.Tensor]:
        return {key: tensor for key, tensor in vars(self).items() if tensor is not None}

    def one_hot(self, classes: int) -> torch.Tensor:
        """(n, classes) labels, of the inputs' type."""
        return (self.y[:, None] == torch.arange(classes, device=self.y.device)).to(self.x.dtype)
