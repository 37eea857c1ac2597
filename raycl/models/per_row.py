"""Sums over the gradients of single rows, as a Fisher estimate needs."""

from collections.abc import Callable

import torch
from torch import Tensor

from raycl.data import Batch
from raycl.models.mlp import Perceptron
from raycl.models.net import Net

RowLosses = Callable[[Batch], Tensor]


def squared_gradients(net: Net, batch: Batch, losses: RowLosses, weights: Tensor) -> Tensor:
    """Σ weight × (the gradient of the row's loss)², in eval mode, flat like the network's weights."""
    parameters = list(net.module.parameters())
    whole = len(parameters) == len(net.layout.trained) and all(p.requires_grad for p in parameters)
    return (_by_layers if type(net.module) is Perceptron and whole else row_by_row)(
        net, batch, losses, weights
    )


def row_by_row(net: Net, batch: Batch, losses: RowLosses, weights: Tensor) -> Tensor:
    total = torch.zeros_like(net.weights)
    for row, weight in zip(batch, weights, strict=True):
        gradient = net.gradient(lambda row=row: losses(row).sum(), training=False)  # type: ignore[misc]
        total.addcmul_(gradient.square_(), weight)
    return total


def _by_layers(net: Net, batch: Batch, losses: RowLosses, weights: Tensor) -> Tensor:
    """A row's gradient in a linear layer is δ aᵀ, so the squares of all rows are one product."""
    inputs: list[Tensor] = []
    outputs: list[Tensor] = []

    def note(_: object, given: tuple[Tensor, ...], output: Tensor) -> Tensor:
        inputs.append(given[0].detach())
        outputs.append(output)
        return output.clone()  # the activation works in place

    hooks = [layer.register_forward_hook(note) for layer in net.module.get_submodule("layers").children()]
    try:
        with torch.enable_grad():
            deltas = torch.autograd.grad(losses(batch).sum(), outputs)
    finally:
        for hook in hooks:
            hook.remove()
    pieces = []
    for given, delta in zip(inputs, deltas, strict=True):
        squares = delta.square() * weights[:, None]
        pieces += [squares.T @ given.square(), squares.sum(0)]
    return net.layout.flat.join(pieces, net.weights)
