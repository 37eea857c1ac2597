"""What the methods that hold weights near their old values have in common."""

from __future__ import annotations

from raycl.lazy import torch
from raycl.methods.base import Batch, Method, Net, State, TaskView


class Regulariser(Method):
    """Cross-entropy plus λ Σ importance·(θ − θ*)², where θ* is the end of the previous task."""

    state_copies = 2

    strength: float

    def importance(self, net: Net, task: TaskView, state: State) -> torch.Tensor:
        """At a task's end: one number a weight."""
        raise NotImplementedError

    def penalised(self, net: Net, gradient: torch.Tensor, state: State) -> torch.Tensor:
        """The cross-entropy's gradient, plus the penalty's."""
        if "anchor" not in state:
            return gradient
        pull = (net.weights - state["anchor"]).mul_(state["importance"]).mul_(2 * self.strength)
        return pull.add_(gradient)

    def step(self, net: Net, gradient: torch.Tensor, state: State) -> None:
        net.step(self.penalised(net, gradient, state))

    def update(self, net: Net, new: Batch, old: Batch | None, state: State) -> None:
        self.step(net, net.gradient(lambda: self.loss(net, new, old, state)), state)

    def end_task(self, net: Net, task: TaskView, state: State) -> None:
        state["importance"] = self.importance(net, task, state)
        state["anchor"] = net.weights.clone()


def min_max(values: torch.Tensor) -> torch.Tensor:
    """Scaled to [0, 1] over the whole network. A constant becomes 0."""
    low, high = values.aminmax()
    return torch.where(high > low, (values - low) / (high - low), 0)
