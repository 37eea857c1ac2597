"""The reduced ResNet18, as in the code of Chaudhry et al. (2019)."""

from itertools import pairwise

import numpy as np
from torch import Tensor, nn

from raycl.models.initial import filled

WIDTHS = (20, 20, 40, 80, 160)  # after the stem, and after each stage
STRIDES = (1, 1, 2, 2, 2)


def _conv(inputs: int, outputs: int, size: int, stride: int, rng: np.random.Generator) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    return nn.Sequential(filled(conv, "uniform", rng), nn.BatchNorm2d(outputs, eps=1e-3, momentum=0.1))


class Block(nn.Module):
    """A basic block, up to its last ReLU."""

    def __init__(self, inputs: int, outputs: int, stride: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.first = _conv(inputs, outputs, 3, stride, rng)
        self.second = _conv(outputs, outputs, 3, 1, rng)
        self.shortcut = nn.Identity() if inputs == outputs else _conv(inputs, outputs, 1, stride, rng)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x))


class ResNet(nn.Module):
    def __init__(self, channels: int, outputs: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.channels = channels
        # The stem and the four stages, each up to its last ReLU, where a progressive network adds to it.
        self.stages = nn.ModuleList([_conv(channels, WIDTHS[0], 3, 1, rng)])
        for (before, width), stride in zip(pairwise(WIDTHS), STRIDES[1:], strict=True):
            blocks = Block(before, width, stride, rng), nn.ReLU(inplace=True), Block(width, width, 1, rng)
            self.stages.append(nn.Sequential(*blocks))
        self.head = filled(nn.Linear(WIDTHS[-1], outputs), "uniform", rng)

    def forward(self, x: Tensor) -> Tensor:
        for stage in self.stages:
            x = stage(x).relu_()
        return self.head(x.mean((2, 3)))
