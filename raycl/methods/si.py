from __future__ import annotations

from raycl.component import setting
from raycl.lazy import torch
from raycl.methods.base import Net, State, TaskView, method
from raycl.methods.regulariser import Regulariser


@method("si")
class SynapticIntelligence(Regulariser):
    """Synaptic intelligence (Zenke et al., 2017): a weight matters if moving it has lowered the loss.

    Each step, ω += −g·Δθ, where g is the cross-entropy's gradient. At a task's end, importance grows by
    ω / (d² + ξ), where d is the change in θ over the task. A step's whole gradient is clipped to ±1.
    """

    printed_name = "SI"
    state_copies = 4

    strength: float = setting(default=1.0, help="c, the weight of the penalty", ge=0, later=True)
    xi: float = setting(default=1.0, help="ξ, which damps weights that barely moved", gt=0, later=True)

    def start_task(self, net: Net, task: TaskView, state: State) -> None:
        state["fall"], state["start"] = torch.zeros_like(net.weights), net.weights.clone()

    def step(self, net: Net, gradient: torch.Tensor, state: State) -> None:
        before = net.weights.clone()
        net.step(self.penalised(net, gradient, state).clamp(-1, 1))
        state["fall"] += before.sub_(net.weights).mul_(gradient)

    def importance(self, net: Net, task: TaskView, state: State) -> torch.Tensor:
        moved = net.weights - state.pop("start")
        return state.get("importance", 0) + state.pop("fall") / (moved.square() + self.xi)
