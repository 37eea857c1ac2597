from __future__ import annotations

from functools import partial

from raycl.component import setting
from raycl.lazy import torch
from raycl.methods.base import Batch, Net, State, TaskView, method
from raycl.methods.regulariser import Regulariser


@method("mas")
class MAS(Regulariser):
    """Memory aware synapses (Aljundi et al., 2018): a weight matters if the outputs depend on it.

    At a task's end, in eval mode, importance is Σ |∇ ‖logits‖²| over batches of 10, divided by the number of
    rows. It replaces the previous importance, and is not scaled.
    """

    printed_name = "MAS"

    strength: float = setting(default=0.1, help="λ, the weight of the penalty", ge=0, later=True)

    def importance(self, net: Net, task: TaskView, state: State) -> torch.Tensor:
        def squared_logits(batch: Batch) -> torch.Tensor:
            logits = net(batch.x)
            return (logits if batch.head is None else logits * batch.head).square().sum()

        total, rows = torch.zeros_like(net.weights), 0
        for batch in task.batches(10):
            total += net.gradient(partial(squared_logits, batch), training=False).abs_()
            rows += len(batch)
        return total / rows

    def workload(self, new: int, old: int, task: int) -> tuple[int, float]:
        return 2, 2 * new
