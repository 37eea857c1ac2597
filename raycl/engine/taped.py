"""Gradients for one run on its own."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import GradientEdge, get_gradient_edge

from raycl.engine.contract import LossShapeError
from raycl.engine.folded import FoldedInput
from raycl.engine.mish import mish
from raycl.engine.products import add_outer, linear
from raycl.models import SGD, Net
from raycl.models.net import Loss

# For each use of a linear layer: the index of its weight, its input, and where its output joins the graph.
Tape = list[tuple[int, Tensor, GradientEdge]]
Outer = tuple[int, Tensor, Tensor]  # the index of a weight, and the δ and x of its gradient δᵀx


class _SecondOrder(Exception):
    pass


class TapedNet(Net):
    """A net that never forms a linear layer's weight gradient apart from where it is needed.

    That gradient is δᵀx, of the layer's input x and its output's gradient δ. With ten rows, writing it out
    and reading it back costs more than the product. So linear layers record x, autograd finds δ alone, and
    an SGD step is one `addmm_` into the weights. Any other use of a weight goes through autograd as usual.
    """

    # The tape cannot follow a loss that takes gradients itself. A watchful net notices, and stops taping.
    watchful = False
    _tapes = True

    def reset(self, module: nn.Module) -> None:
        super().reset(module)
        self._views = self._split(self.weights.detach())
        self._leaves = [view.detach().requires_grad_() for view in self._views]
        self._index = {id(leaf): index for index, leaf in enumerate(self._leaves)}
        self._tape: Tape | None = None
        self.weights.requires_grad_()  # a loss may use the flat vector too
        self._bind([*self._leaves, *self.statistics])
        for layer in module.modules():
            if type(layer) is nn.Linear:
                layer.forward = partial(self._linear, layer)  # type: ignore[method-assign]
            elif type(layer) is nn.Mish:
                layer.forward = partial(self._mish, layer)  # type: ignore[method-assign]

    def _mish(self, layer: nn.Mish, x: Tensor) -> Tensor:
        return mish(x) if x.is_cpu and not self.watchful else nn.Mish.forward(layer, x)

    def _linear(self, layer: nn.Linear, x: Tensor | FoldedInput) -> Tensor:
        weight, bias = layer.weight, layer.bias
        if isinstance(x, FoldedInput):
            return x.linear(weight, bias)
        index = self._index.get(id(weight))
        # A trained bias puts the output in the graph; an output of two axes is not a view of another.
        if self._tape is None or index is None or id(bias) not in self._index or x.dim() != 2:
            return linear(x, weight, bias)
        output = linear(x, self._views[index], bias)
        if output.requires_grad:
            self._tape.append((index, x, get_gradient_edge(output)))
            if self.watchful:
                output.register_hook(self._outside_loss)
        return output

    def _outside_loss(self, _: Tensor) -> None:
        if self._tape is not None:
            raise _SecondOrder

    def gradient(self, loss: Loss, training: bool = True) -> Tensor:
        gradient = torch.empty_like(self.weights)
        views = self._split(gradient)
        outers, parts, whole = self._backward(loss, training)
        written = set()
        for index, delta, x in outers:
            add_outer(views[index], delta, x, 1.0, overwrite=index not in written)
            written.add(index)
        for index, (view, part) in enumerate(zip(views, parts, strict=True)):
            if index not in written:
                view.zero_() if part is None else view.copy_(part)
            elif part is not None:
                view.add_(part)
        return gradient if whole is None else gradient.add_(whole)

    def descend(self, loss: Loss, scale: float = 1.0) -> None:
        if type(self.optimizer) is not SGD:
            return super().descend(loss, scale)
        alpha = -float(self.lr) * scale
        outers, parts, whole = self._backward(loss, True)
        for index, delta, x in outers:
            add_outer(self._views[index], delta, x, alpha, overwrite=False)
        for target, part in zip([*self._views, self.weights], [*parts, whole], strict=True):
            if part is not None:
                target.add_(part, alpha=alpha)
        return None

    def _backward(self, loss: Loss, training: bool) -> tuple[list[Outer], list[Tensor | None], Tensor | None]:
        """The gradient in three terms: linear layers' δ and x, a part for each tensor, and a flat one."""
        tape: Tape = []
        self._tape = tape if self._tapes else None
        before = [tensor.clone() for tensor in self.statistics] if self.watchful else []
        try:
            with torch.enable_grad(), self._mode(training):
                value = loss()
        except _SecondOrder:
            self._tapes = False
            for tensor, value in zip(self.statistics, before, strict=True):
                tensor.copy_(value)
            return self._backward(loss, training)
        finally:
            self._tape = None
        if getattr(value, "shape", None) != ():
            raise LossShapeError(value)
        self.loss_sum += value
        wanted: list[Any] = [*(edge for _, _, edge in tape), *self._leaves, self.weights]
        *found, whole = torch.autograd.grad(value, wanted, allow_unused=True)
        outers = [
            (index, delta, x) for (index, x, _), delta in zip(tape, found, strict=False) if delta is not None
        ]
        return outers, [*found[len(tape) :]], whole
