from __future__ import annotations

from raycl.component import setting
from raycl.lazy import torch
from raycl.methods.base import Net, State, TaskView, method
from raycl.methods.regulariser import Regulariser, min_max


@method("ewc")
class EWC(Regulariser):
    """Elastic weight consolidation (Kirkpatrick et al., 2017), online as in Chaudhry et al. (2018).

    Every K steps, F ← 0.1 F + 0.9 Σg² / K, over the cross-entropy's batch gradients g since the last time.
    A weight's importance is F at the task's end, min-max scaled.
    """

    printed_name = "EWC"
    state_copies = 4

    strength: float = setting(default=10.0, help="λ, the weight of the penalty", ge=0, later=True)
    fisher_every: int = setting(default=10, help="K, the steps between updates of the Fisher estimate", ge=1)

    def start_task(self, net: Net, task: TaskView, state: State) -> None:
        state.setdefault("fisher", torch.zeros_like(net.weights))
        state["squares"] = torch.zeros_like(net.weights)

    def step(self, net: Net, gradient: torch.Tensor, state: State) -> None:
        state["squares"] += gradient * gradient
        super().step(net, gradient, state)

    @property
    def period(self) -> int:
        return self.fisher_every

    def periodic(self, net: Net, state: State) -> None:
        self.update_fisher(state)
        state["squares"].zero_()

    def update_fisher(self, state: State) -> None:
        state["fisher"].mul_(0.1).add_(state["squares"], alpha=0.9 / self.fisher_every)

    def importance(self, net: Net, task: TaskView, state: State) -> torch.Tensor:
        del state["squares"]
        return min_max(state["fisher"])
