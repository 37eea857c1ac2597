from __future__ import annotations

from raycl.component import setting
from raycl.lazy import torch
from raycl.methods.base import Batch, Method, Net, State, TaskView, method


@method("ridge")
class StreamingRidge(Method):
    """Ridge regression onto one-hot labels, from running sums. It has no network.

    The weights are (XᵀX + λI)⁻¹ XᵀY over all rows seen, with no bias, so the order of tasks does not matter.
    """

    printed_name = "Ridge"
    trains = False

    penalty: float = setting(default=10.0, help="λ, the weight of the squared norm", gt=0)

    def end_task(self, net: Net, task: TaskView, state: State) -> None:
        for batch in task.batches(1000):
            x = batch.x.double()
            if not state:
                state["gram"] = self.penalty * torch.eye(x.shape[1], dtype=x.dtype, device=x.device)
                state["moments"] = x.new_zeros(x.shape[1], net.classes)
            state["gram"].addmm_(x.T, x)
            state["moments"].addmm_(x.T, batch.one_hot(net.classes).double())
        state["weights"] = torch.cholesky_solve(state["moments"], torch.linalg.cholesky(state["gram"]))

    def predict(self, net: Net, batch: Batch, state: State) -> torch.Tensor:
        return batch.x.double() @ state["weights"]
