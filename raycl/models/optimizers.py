"""Optimizers. They get the weights whole or in pieces, and in a batch of runs the rate is a tensor."""

from __future__ import annotations

from raycl.component import Component, Registry, setting
from raycl.lazy import torch

Pieces = list["torch.Tensor"]


class Optimizer(Component):
    def moments(self, weights: torch.Tensor) -> dict[str, torch.Tensor]:
        """The state that it keeps for the whole run: tensors like the weights, or of one number."""
        return {}

    def step(
        self, weights: Pieces, gradients: Pieces, moments: dict[str, Pieces], lr: float | torch.Tensor
    ) -> None:
        """Change the weights in place. Gradients and moments are cut into the same pieces as they are."""
        raise NotImplementedError


optimizer: Registry[Optimizer] = Registry("optimizer", Optimizer)


@optimizer("sgd")
class SGD(Optimizer):
    """Plain stochastic gradient descent."""

    def step(
        self, weights: Pieces, gradients: Pieces, moments: dict[str, Pieces], lr: float | torch.Tensor
    ) -> None:
        for piece, gradient in zip(weights, gradients, strict=True):
            if isinstance(lr, float):
                piece.sub_(gradient, alpha=lr)
            else:
                piece.sub_(lr * gradient)


@optimizer("adam")
class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015), with one state for the whole run."""

    beta1: float = setting(default=0.9, help="decay of the mean gradient", ge=0, lt=1)
    beta2: float = setting(default=0.999, help="decay of the mean squared gradient", ge=0, lt=1)

    def moments(self, weights: torch.Tensor) -> dict[str, torch.Tensor]:
        zeros = torch.zeros_like
        return {"mean": zeros(weights), "square": zeros(weights), "steps": weights.new_zeros(())}

    def step(
        self, weights: Pieces, gradients: Pieces, moments: dict[str, Pieces], lr: float | torch.Tensor
    ) -> None:
        means, squares, steps = moments["mean"], moments["square"], moments["steps"][0].add_(1)
        beta1, beta2, eps = self.beta1, self.beta2, 1e-8
        if isinstance(lr, float) and hasattr(torch, "_fused_adam_"):
            # The kernel behind torch.optim.Adam(fused=True), which itself takes seconds to import.
            torch._fused_adam_(
                weights, gradients, means, squares, [], [steps.float()] * len(weights),
                lr=lr, beta1=beta1, beta2=beta2, weight_decay=0.0, eps=eps, amsgrad=False, maximize=False,
            )  # fmt: skip
            return
        for piece, gradient, mean, square in zip(weights, gradients, means, squares, strict=True):
            mean.mul_(beta1).add_(gradient, alpha=1 - beta1)
            square.mul_(beta2).add_(gradient * gradient, alpha=1 - beta2)
            spread = (square / (1 - beta2**steps)).sqrt_().add_(eps)
            piece.sub_((mean / spread).mul_(lr / (1 - beta1**steps)))
