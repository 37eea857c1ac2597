"""A convolution as matrix products, for a step in a batch of runs.

`vmap` would make one convolution with a group for each run. cuDNN takes those groups one by one, and its
repeatable float32 kernels for the weights' gradient are slow. Products batch well, and are repeatable.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Pair = tuple[int, ...]
# A weight's gradient sums over all pixels. From this many an image, a product an image fills the card better.
MANY_PIXELS = 256

wanted = ContextVar("convolutions by products", default=False)


@contextmanager
def by_products() -> Iterator[None]:
    token = wanted.set(True)
    try:
        yield
    finally:
        wanted.reset(token)


def suits(layer: nn.Conv2d, x: Tensor) -> bool:
    usual = (x.dim(), layer.groups, layer.dilation, layer.padding_mode) == (4, 1, (1, 1), "zeros")
    padding = layer.padding
    return usual and not isinstance(padding, str) and all(map(int.__lt__, padding, layer.kernel_size))


def convolved(layer: nn.Conv2d, x: Tensor) -> Tensor:
    y = _Convolution.apply(x.movedim(1, -1), layer.weight.movedim(1, -1), layer.stride, layer.padding)
    return (y if layer.bias is None else y + layer.bias).movedim(-1, 1)


class _Convolution(torch.autograd.Function):
    """Images are (n, height, width, channels), and weights (outputs, height, width, channels)."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, weight: Tensor, stride: Pair, padding: Pair) -> Tensor:
        return _patches(x, weight.shape[1:3], stride, padding) @ weight.flatten(1).T

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        context.save_for_backward(*inputs[:2])
        context.stride, context.padding = inputs[2:]

    @staticmethod
    def backward(context: Any, delta: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), stride, padding = context.saved_tensors, context.stride, context.padding
        size, wants_x = weight.shape[1:3], context.needs_input_grad[0]
        if wants_x and stride == (1, 1):  # the patches of the output's gradient serve twice
            patches = _patches(delta, size, stride, (size[0] - 1 - padding[0], size[1] - 1 - padding[1]))
            turned = weight.transpose(0, 3).flip(1, 2)
            for_turned = _over_pixels(x, patches).view(turned.shape)
            return patches @ turned.flatten(1).T, for_turned.flip(1, 2).transpose(0, 3), None, None
        for_weight = _over_pixels(delta, _patches(x, size, stride, padding)).view(weight.shape)
        return _spread(delta, weight, x.shape, stride, padding) if wants_x else None, for_weight, None, None


def _patches(x: Tensor, size: Pair, stride: Pair, padding: Pair) -> Tensor:
    """For each output pixel, the inputs that it sees, flat like an output's weights."""
    if any(padding):
        x = F.pad(x, (0, 0, padding[1], padding[1], padding[0], padding[0]))
    return x.unfold(1, size[0], stride[0]).unfold(2, size[1], stride[1]).movedim(3, -1).flatten(3)


def _over_pixels(left: Tensor, right: Tensor) -> Tensor:
    """The sum of the outer products of two images' pixels."""
    if left.shape[1] * left.shape[2] >= MANY_PIXELS:
        return (left.flatten(1, 2).mT @ right.flatten(1, 2)).sum(0)
    return left.flatten(0, 2).T @ right.flatten(0, 2)


def _spread(delta: Tensor, weight: Tensor, shape: Pair, stride: Pair, padding: Pair) -> Tensor:
    """The input's gradient: each patch's is added back where the patch came from."""
    (n, height, width, channels), (top, left) = shape, padding
    pieces = (delta @ weight.flatten(1)).unflatten(3, weight.shape[1:])
    padded = pieces.new_zeros(n, height + 2 * top, width + 2 * left, channels)
    for row, column in product(*map(range, weight.shape[1:3])):
        place = padded[:, row :: stride[0], column :: stride[1]]
        place[:, : delta.shape[1], : delta.shape[2]].add_(pieces[:, :, :, row, column])
    return padded[:, top : top + height, left : left + width]
