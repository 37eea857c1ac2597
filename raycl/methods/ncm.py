from __future__ import annotations

from raycl.lazy import torch
from raycl.methods.base import Batch, Method, Net, State, TaskView, method


@method("ncm")
class NearestClassMean(Method):
    """The class whose mean input is nearest, by Euclidean distance. It has no network."""

    printed_name = "NCM"
    trains = False

    def end_task(self, net: Net, task: TaskView, state: State) -> None:
        for batch in task.batches(1000):
            labels = batch.one_hot(net.classes).double()
            state["sums"] = state.get("sums", 0) + labels.T @ batch.x.double()
            state["counts"] = state.get("counts", 0) + labels.sum(0)

    def predict(self, net: Net, batch: Batch, state: State) -> torch.Tensor:
        means = state["sums"] / state["counts"].clamp(min=1)[:, None]
        return 2 * batch.x.double() @ means.T - means.square().sum(1)  # −‖x − mean‖², but for ‖x‖²
