from __future__ import annotations

from raycl.component import setting
from raycl.lazy import F, torch
from raycl.methods.base import Batch, Net, State, TaskView, method
from raycl.methods.regulariser import Regulariser


@method("oewc")
class OnlineEWC(Regulariser):
    """Online elastic weight consolidation (Schwarz et al., 2018), as Mammoth has it.

    At a task's end, in eval mode, F ← γF + the mean over its rows of p·g², where g is the gradient of one
    row's cross-entropy and p is the probability of its label. F is a weight's importance.
    """

    printed_name = "oEWC"

    strength: float = setting(default=1.0, help="λ, the weight of the penalty", ge=0, later=True)
    gamma: float = setting(default=1.0, help="γ, the share of F that a task keeps", ge=0, le=1, later=True)

    def importance(self, net: Net, task: TaskView, state: State) -> torch.Tensor:
        from raycl.models.per_row import squared_gradients

        def losses(batch: Batch) -> torch.Tensor:
            return F.cross_entropy(net.logits(batch), batch.y, reduction="none")

        total, rows = torch.zeros_like(net.weights), 0
        for batch in task.batches(500):
            total += squared_gradients(net, batch, losses, torch.exp(-losses(batch)))
            rows += len(batch)
        return self.gamma * state.get("importance", 0) + total / rows

    def workload(self, new: int, old: int, task: int) -> tuple[int, float]:
        return 2, 2 * new
