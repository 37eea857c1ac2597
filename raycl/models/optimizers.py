"""Optimizers. They get the weights whole or in pieces, and in a batch of runs the rate is a tensor."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raycl.component import Component, Registry, setting
from raycl.lazy import torch

if TYPE_CHECKING:
    from torch import Tensor

Pieces = list["Tensor"]
EPSILON = 1e-8
DECAY = "this times the weights is added to their gradient"


class Optimizer(Component):
    def moments(self, weights: Tensor) -> dict[str, Tensor]:
        """The state that it keeps for the whole run: tensors like the weights, or of one number."""
        return {}

    def step(
        self, weights: Pieces, gradients: Pieces, moments: dict[str, Pieces], lr: float | Tensor
    ) -> None:
        """Change the weights in place. Gradients and moments are cut into the same pieces as they are."""
        raise NotImplementedError


optimizer: Registry[Optimizer] = Registry("optimizer", Optimizer)


@optimizer("sgd")
class SGD(Optimizer):
    """Stochastic gradient descent."""

    momentum: float = setting(default=0.0, neutral=0.0, help="as in torch.optim.SGD", ge=0, lt=1)
    weight_decay: float = setting(default=0.0, neutral=0.0, help=DECAY, ge=0)

    def moments(self, weights: Tensor) -> dict[str, Tensor]:
        return {"velocity": torch.zeros_like(weights)} if self.momentum else {}

    def step(
        self, weights: Pieces, gradients: Pieces, moments: dict[str, Pieces], lr: float | Tensor
    ) -> None:
        for number, gradient in enumerate(_decayed(gradients, weights, self.weight_decay)):
            move = (
                moments["velocity"][number].mul_(self.momentum).add_(gradient) if self.momentum else gradient
            )
            _subtract(weights[number], move, lr)


@optimizer("adam")
class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015), with one state for the whole run."""

    beta1: float = setting(default=0.9, help="decay of the mean gradient", ge=0, lt=1)
    beta2: float = setting(default=0.999, help="decay of the mean squared gradient", ge=0, lt=1)
    weight_decay: float = setting(default=0.0, neutral=0.0, help=DECAY, ge=0)

    def moments(self, weights: Tensor) -> dict[str, Tensor]:
        zeros = torch.zeros_like
        return {"mean": zeros(weights), "square": zeros(weights), "steps": weights.new_zeros(())}

    def step(
        self, weights: Pieces, gradients: Pieces, moments: dict[str, Pieces], lr: float | Tensor
    ) -> None:
        means, squares, steps = moments["mean"], moments["square"], moments["steps"][0].add_(1).float()
        gradients, fused = self._with_decay(weights, gradients, lr), hasattr(torch, "_fused_adam_")
        if fused and isinstance(lr, float):
            return self._fused(lr, weights, gradients, means, squares, [steps] * len(weights))
        move = self._fused_move if fused else self._move
        for piece, gradient, mean, square in zip(weights, gradients, means, squares, strict=True):
            _subtract(piece, move(gradient, mean, square, steps), lr)
        return None

    def _with_decay(self, weights: Pieces, gradients: Pieces, lr: float | Tensor) -> Pieces:
        return _decayed(gradients, weights, self.weight_decay)

    def _move(self, gradient: Tensor, mean: Tensor, square: Tensor, steps: Tensor) -> Tensor:
        """Take a gradient into the moments, and give the move at a rate of 1."""
        mean.mul_(self.beta1).add_(gradient, alpha=1 - self.beta1)
        square.mul_(self.beta2).add_(gradient * gradient, alpha=1 - self.beta2)
        steps = steps.to(mean.dtype)
        return mean / (1 - self.beta1**steps) / (square / (1 - self.beta2**steps)).sqrt_().add_(EPSILON)

    def _fused_move(self, gradient: Tensor, mean: Tensor, square: Tensor, steps: Tensor) -> Tensor:
        """The kernel takes one rate for all runs. From 0 and at a rate of −1, it gives their moves."""
        from raycl.models.outside_vmap import outside_vmap

        move = torch.zeros_like(mean)
        outside_vmap(lambda *lanes: self._fused(-1.0, *map(list, lanes)), move, gradient, mean, square, steps)
        return move

    def _fused(
        self, lr: float, weights: Pieces, gradients: Pieces, means: Pieces, squares: Pieces, steps: Pieces
    ) -> None:
        """The kernel behind torch.optim.Adam(fused=True), which itself takes seconds to import."""
        torch._fused_adam_(
            weights, gradients, means, squares, [], steps,
            lr=lr, beta1=self.beta1, beta2=self.beta2, weight_decay=0.0, eps=EPSILON,
            amsgrad=False, maximize=False,
        )  # fmt: skip


@optimizer("adamw")
class AdamW(Adam):
    """Adam that shrinks the weights apart from their gradient (Loshchilov and Hutter, 2019)."""

    weight_decay: float = setting(default=0.01, neutral=0.0, help="times the rate, a step's shrinkage", ge=0)

    def _with_decay(self, weights: Pieces, gradients: Pieces, lr: float | Tensor) -> Pieces:
        for piece in weights:
            piece.mul_(1 - lr * self.weight_decay)
        return gradients


def _decayed(gradients: Pieces, weights: Pieces, decay: float) -> Pieces:
    # The weights come first, so that the sum is laid out as they are, which the fused kernel needs.
    return [(w * decay).add_(g) for w, g in zip(weights, gradients, strict=True)] if decay else gradients


def _subtract(weights: Tensor, direction: Tensor, lr: float | Tensor) -> None:
    if isinstance(lr, float):
        weights.sub_(direction, alpha=lr)
        return
    from raycl.models.outside_vmap import outside_vmap

    rate = lr.view([1] * weights.dim())
    outside_vmap(lambda w, d, rate: w.addcmul_(d, rate, value=-1), weights, direction, rate)
