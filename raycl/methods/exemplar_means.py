"""What iCaRL and SCR have in common."""

from __future__ import annotations

from raycl.lazy import F, torch
from raycl.methods.base import Batch, Method, Net, State, TaskView


class ExemplarMeans(Method):
    """It predicts the class whose memory rows have the nearest mean feature, all scaled to unit length."""

    replays = True

    def can_test_within_task(self, writes_every_step: bool) -> bool:
        return writes_every_step  # or the task's own classes would have no means yet

    def before_test(self, net: Net, task: TaskView, state: State) -> None:
        sums = net.weights.new_zeros(net.classes, net.head.in_features)
        for batch in task.memory(100):
            sums.addmm_(batch.one_hot(net.classes).T, F.normalize(net.features(batch.x)))
        state["means"] = F.normalize(sums)

    def predict(self, net: Net, batch: Batch, state: State) -> torch.Tensor:
        means = state["means"]
        return (F.normalize(net.features(batch.x)) @ means.T).where(means.any(1), -torch.inf)
