from __future__ import annotations

from typing import Literal

from raycl.component import setting
from raycl.lazy import F, torch
from raycl.methods.base import Batch, Method, Net, State, TaskView, method


def add_to_classes(batch: Batch, state: State, classes: int) -> None:
    labels = batch.one_hot(classes).double()
    state["sums"] = state.get("sums", 0) + labels.T @ batch.x.double()
    state["counts"] = state.get("counts", 0) + labels.sum(0)


def class_means(state: State) -> torch.Tensor:
    return state["sums"] / state["counts"].clamp(min=1)[:, None]


@method("ncm")
class NearestClassMean(Method):
    """The class whose mean input is nearest. It has no network. With the cosine distance, it is SimpleCIL."""

    printed_name = "NCM"
    trains = False

    distance: Literal["euclidean", "cosine"] = setting(
        default="euclidean", neutral="euclidean", help="to a mean"
    )

    def end_task(self, net: Net, task: TaskView, state: State) -> None:
        for batch in task.batches(1000):
            add_to_classes(batch, state, net.classes)

    def predict(self, net: Net, batch: Batch, state: State) -> torch.Tensor:
        means = class_means(state)
        if self.distance == "cosine":
            return F.normalize(batch.x.double()) @ F.normalize(means).T
        return 2 * batch.x.double() @ means.T - means.square().sum(1)  # −‖x − mean‖², but for ‖x‖²
