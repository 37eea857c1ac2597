"""ResNet18 for small images, as in the code of Chaudhry et al. (2019) and in Mammoth."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from torch import Tensor, nn

from raycl.models.initial import filled

WIDTHS = (1, 1, 2, 4, 8)  # in base channels: after the stem, and after each stage
STRIDES = (1, 1, 2, 2, 2)
EPSILON = {"chaudhry": 1e-3, "pytorch": 1e-5}

# A convolution with its BatchNorm, from its inputs, outputs, size and stride.
Conv = Callable[[int, int, int, int], nn.Module]


class Block(nn.Module):
    """A basic block, up to its last ReLU."""

    def __init__(self, inputs: int, outputs: int, stride: int, conv: Conv) -> None:
        super().__init__()
        self.first = conv(inputs, outputs, 3, stride)
        self.second = conv(outputs, outputs, 3, 1)
        self.shortcut = nn.Identity() if inputs == outputs else conv(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x))


class ResNet(nn.Module):
    def __init__(
        self, channels: int, outputs: int, base: int, conventions: str, rng: np.random.Generator
    ) -> None:
        def conv(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
            layer = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
            return nn.Sequential(
                filled(layer, conventions, rng), nn.BatchNorm2d(outputs, EPSILON[conventions])
            )

        super().__init__()
        self.channels, self.widths = channels, [base * width for width in WIDTHS]
        # The stem and the four stages, each up to its last ReLU, where a progressive network adds to it.
        self.stages = nn.ModuleList([conv(channels, base, 3, 1)])
        for (before, width), stride in zip(pairwise(self.widths), STRIDES[1:], strict=True):
            blocks = Block(before, width, stride, conv), nn.ReLU(inplace=True), Block(width, width, 1, conv)
            self.stages.append(nn.Sequential(*blocks))
        self.head = filled(nn.Linear(self.widths[-1], outputs), conventions, rng)

    def forward(self, x: Tensor) -> Tensor:
        for stage in self.stages:
            x = stage(x).relu_()
        return self.head(x.mean((2, 3)))
