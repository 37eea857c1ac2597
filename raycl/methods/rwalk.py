from __future__ import annotations

from raycl.component import setting
from raycl.lazy import torch
from raycl.methods.base import Net, State, TaskView, method
from raycl.methods.ewc import EWC
from raycl.methods.regulariser import min_max


@method("rwalk")
class RWalk(EWC):
    """Riemannian walk (Chaudhry et al., 2018): EWC, plus each weight's share in the fall of the loss.

    Each step, ω += −g·Δθ. Every K steps, Ω += relu(ω / (0.001 + F·d²)), where d is the change in θ since the
    last time; then ω is cleared and F is updated. At a task's end, score ← 1.5 score + 0.5 Ω, with the first
    task's Ω doubled. A weight's importance is minmax(F) + minmax(score).

    Two things follow the authors' code and not their paper: the 1.5, and that Σg² runs on to the task's end.
    """

    printed_name = "RWalk"
    state_copies = 8

    strength: float = setting(default=1.0, help="λ, the weight of the penalty", ge=0, later=True)

    def start_task(self, net: Net, task: TaskView, state: State) -> None:
        super().start_task(net, task, state)
        state["fall"], state["path"] = torch.zeros_like(net.weights), torch.zeros_like(net.weights)
        state["mark"] = net.weights.clone()

    def step(self, net: Net, gradient: torch.Tensor, state: State) -> None:
        before = net.weights.clone()
        super().step(net, gradient, state)
        state["fall"] += before.sub_(net.weights).mul_(gradient)

    def periodic(self, net: Net, state: State) -> None:
        moved = net.weights - state["mark"]
        state["path"] += (state["fall"] / (1e-3 + state["fisher"] * moved * moved)).relu_()
        state["fall"].zero_()
        state["mark"].copy_(net.weights)
        self.update_fisher(state)

    def importance(self, net: Net, task: TaskView, state: State) -> torch.Tensor:
        del state["fall"], state["mark"]
        path = state.pop("path")
        state["score"] = 1.5 * state["score"] + 0.5 * path if task.index else path
        return super().importance(net, task, state) + min_max(state["score"])
