"""Optimizers over one flat vector of weights. In a batch of runs, the rate is a tensor."""

from __future__ import annotations

from raycl.component import Component, Registry, setting
from raycl.lazy import torch


class Optimizer(Component):
    def moments(self, weights: torch.Tensor) -> dict[str, torch.Tensor]:
        """The state that it keeps for the whole run."""
        return {}

    def step(
        self,
        weights: torch.Tensor,
        gradient: torch.Tensor,
        moments: dict[str, torch.Tensor],
        lr: float | torch.Tensor,
    ) -> None:
        raise NotImplementedError


optimizer: Registry[Optimizer] = Registry("optimizer", Optimizer)


@optimizer("sgd")
class SGD(Optimizer):
    """Plain stochastic gradient descent."""

    def step(
        self,
        weights: torch.Tensor,
        gradient: torch.Tensor,
        moments: dict[str, torch.Tensor],
        lr: float | torch.Tensor,
    ) -> None:
        if isinstance(lr, float):
            weights.sub_(gradient, alpha=lr)
        else:
            weights.sub_(lr * gradient)


@optimizer("adam")
class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015), with one state for the whole run."""

    beta1: float = setting(default=0.9, help="decay of the mean gradient", ge=0, lt=1)
    beta2: float = setting(default=0.999, help="decay of the mean squared gradient", ge=0, lt=1)

    def moments(self, weights: torch.Tensor) -> dict[str, torch.Tensor]:
        zeros = torch.zeros_like
        return {"mean": zeros(weights), "square": zeros(weights), "steps": weights.new_zeros(())}

    def step(
        self,
        weights: torch.Tensor,
        gradient: torch.Tensor,
        moments: dict[str, torch.Tensor],
        lr: float | torch.Tensor,
    ) -> None:
        mean, square, steps = moments["mean"], moments["square"], moments["steps"].add_(1)
        beta1, beta2, eps = self.beta1, self.beta2, 1e-8
        if isinstance(lr, float):
            # The kernel behind torch.optim.Adam(fused=True), which itself takes seconds to import.
            torch._fused_adam_(
                [weights], [gradient], [mean], [square], [], [steps.float()],
                lr=lr, beta1=beta1, beta2=beta2, weight_decay=0.0, eps=eps, amsgrad=False, maximize=False,
            )  # fmt: skip
            return
        mean.mul_(beta1).add_(gradient, alpha=1 - beta1)
        square.mul_(beta2).add_(gradient * gradient, alpha=1 - beta2)
        spread = (square / (1 - beta2**steps)).sqrt_().add_(eps)
        weights.sub_((mean / spread).mul_(lr / (1 - beta1**steps)))
