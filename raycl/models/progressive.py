"""Columns of perceptrons or ResNets, with lateral connections."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from raycl.models.initial import filled
from raycl.models.mlp import Perceptron
from raycl.models.resnet import STRIDES

# A layer up to its activation; what follows it; and a maker of laterals with its input and output shapes.
Layer = tuple[nn.Module, Callable[[Tensor], Tensor], Callable[[], nn.Linear | nn.Conv2d]]


def _layers(own: Any) -> list[Layer]:
    def linear(layer: Any, after: Callable[[Tensor], Tensor]) -> Layer:
        return layer, after, partial(nn.Linear, layer.in_features, layer.out_features)

    if isinstance(own, Perceptron):
        *hidden, head = own.layers
        return [*(linear(layer, own.activation) for layer in hidden), linear(head, lambda x: x)]
    afters = [*[torch.relu_] * (len(STRIDES) - 1), lambda x: x.relu_().mean((2, 3))]
    shapes = zip((own.channels, *own.widths), own.widths, STRIDES, strict=False)
    makers = [partial(nn.Conv2d, inputs, outputs, 1, stride) for inputs, outputs, stride in shapes]
    return [*zip(own.stages, afters, makers, strict=True), linear(own.head, lambda x: x)]


class Column(nn.Module):
    def __init__(self, own: nn.Module, earlier: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.own, self.layers = own, _layers(own)
        self.laterals: Any = nn.ModuleList(
            nn.ModuleList(filled(make(), "truncated-normal", rng) for _ in range(earlier))
            for _, _, make in self.layers
        )

    def forward(self, x: Tensor, earlier: list[list[Tensor]]) -> list[Tensor]:
        """The input of each layer, then the logits. `earlier` has the same for each earlier column."""
        values = [x]
        for depth, ((layer, after, _), laterals) in enumerate(zip(self.layers, self.laterals, strict=True)):
            total = layer(values[depth])
            for lateral, column in zip(laterals, earlier, strict=False):
                total = total + lateral(column[depth])
            values.append(after(total))
        return values

    def freeze(self) -> None:
        """A perceptron's first laterals read the same input as its first layer, so they merge into it."""
        self.requires_grad_(False).eval()
        if isinstance(first := self.layers[0][0], nn.Linear):
            for lateral in self.laterals[0]:
                first.weight.add_(lateral.weight)
                first.bias.add_(lateral.bias)
            self.laterals[0] = nn.ModuleList()


class Progressive(nn.Module):
    def __init__(self, columns: list[Column]) -> None:
        super().__init__()
        self.columns = nn.ModuleList(columns)
        self.linear_input = isinstance(columns[0].own, Perceptron)

    def forward(self, x: Tensor) -> Tensor:
        """The logits of the latest column."""
        values: list[list[Tensor]] = []
        for each in self.columns:
            values.append(each(x, values))
        return values[-1][-1]


def grown(module: nn.Module, new: nn.Module, rng: np.random.Generator) -> Progressive:
    """A plain or progressive network, frozen, with one more column."""
    columns: list[Any] = [*module.columns] if isinstance(module, Progressive) else [Column(module, 0, rng)]
    columns[-1].freeze()
    return Progressive([*columns, Column(new, len(columns), rng)])
