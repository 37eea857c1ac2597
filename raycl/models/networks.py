"""The networks that a sweep can name. Their modules are in files of their own, which need torch."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np

from raycl.component import Component, Registry, setting
from raycl.lazy import torch


class Network(Component):
    # Inputs are (n, width) rows, not (n, channels, height, width) images.
    flat: ClassVar[bool] = False
    packable: ClassVar[bool] = True  # not if it draws random numbers, as dropout does

    def build(self, shape: tuple[int, ...], outputs: int, rng: np.random.Generator) -> torch.nn.Module:
        """A new module for rows of a shape, (height, width, channels) or (width,), ending in an nn.Linear.

        That layer's input is the features. If it is not the last one declared, name it `head`.
        """
        raise NotImplementedError

    def size(self, shape: tuple[int, ...], outputs: int) -> tuple[int, int]:
        """Roughly: its weights, and its multiplications for one row. Only the planner uses these."""
        return 10**6, 10**7

    def activation_size(self, shape: tuple[int, ...], outputs: int) -> int:
        """Roughly: the numbers that a backward pass needs for one row. It sizes batches on a GPU."""
        return 200 * math.prod(shape)


class NoNetwork(Network):
    """For a method that trains nothing."""

    flat = True

    def build(self, shape: tuple[int, ...], outputs: int, rng: np.random.Generator) -> torch.nn.Module:
        return torch.nn.Module()

    def size(self, shape: tuple[int, ...], outputs: int) -> tuple[int, int]:
        return 0, math.prod(shape) * outputs


network: Registry[Network] = Registry("network", Network)


@network("mlp")
class MLP(Network):
    """A multilayer perceptron."""

    flat = True

    hidden: str = setting(
        default="256x256",
        help="widths of the hidden layers, such as 256x256",
        pattern=r"^[1-9]\d{0,4}(x[1-9]\d{0,4}){0,31}$",
    )
    activation: Literal["relu", "mish"] = setting(default="relu", help="after each hidden layer")
    init: Literal["truncated-normal", "glorot"] = setting(
        default="glorot", help="σ 0.1 cut at ±0.2 with biases of 0.1, or Glorot uniform with biases of 0"
    )

    def widths(self, shape: tuple[int, ...], outputs: int) -> list[int]:
        return [math.prod(shape), *map(int, self.hidden.split("x")), outputs]

    def build(self, shape: tuple[int, ...], outputs: int, rng: np.random.Generator) -> torch.nn.Module:
        from raycl.models.mlp import Perceptron

        return Perceptron(self.widths(shape, outputs), self.activation, self.init, rng)

    def size(self, shape: tuple[int, ...], outputs: int) -> tuple[int, int]:
        weights = sum(a * b for a, b in pairwise(self.widths(shape, outputs)))
        return weights, weights

    def activation_size(self, shape: tuple[int, ...], outputs: int) -> int:
        return 3 * sum(self.widths(shape, outputs))


@network("resnet18")
class ReducedResNet18(Network):
    """ResNet18 with 20 base channels and a 3×3 stem (Lopez-Paz and Ranzato, 2017)."""

    def build(self, shape: tuple[int, ...], outputs: int, rng: np.random.Generator) -> torch.nn.Module:
        from raycl.models.resnet import ResNet

        return ResNet(shape[-1], outputs, rng)

    def size(self, shape: tuple[int, ...], outputs: int) -> tuple[int, int]:
        return 1_093_140 + 161 * outputs, 53_500 * shape[0] * shape[1]

    def activation_size(self, shape: tuple[int, ...], outputs: int) -> int:
        return 500 * shape[0] * shape[1]
