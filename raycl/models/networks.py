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
    may_couple_rows: ClassVar[bool] = True  # in training, a row's output may depend on its batch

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
    may_couple_rows = False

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
class ResNet18(Network):
    """ResNet18 with a 3×3 stem. By default it is the reduced one of Lopez-Paz and Ranzato (2017)."""

    width: int = setting(default=20, neutral=20, help="base channels; the usual network has 64", ge=1, le=512)
    conventions: Literal["chaudhry", "pytorch"] = setting(
        default="chaudhry", neutral="chaudhry", help="whose first weights, and whose ε in BatchNorm"
    )

    def build(self, shape: tuple[int, ...], outputs: int, rng: np.random.Generator) -> torch.nn.Module:
        from raycl.models.resnet import ResNet

        return ResNet(shape[-1], outputs, self.width, self.conventions, rng)

    def size(self, shape: tuple[int, ...], outputs: int) -> tuple[int, int]:
        scale = self.width**2 / 400
        return int(1_093_140 * scale) + (8 * self.width + 1) * outputs, int(53_500 * scale) * shape[
            0
        ] * shape[1]

    def activation_size(self, shape: tuple[int, ...], outputs: int) -> int:
        return 25 * self.width * shape[0] * shape[1]
