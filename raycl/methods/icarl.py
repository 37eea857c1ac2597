from __future__ import annotations

from raycl.lazy import F, torch
from raycl.methods.base import Batch, Net, State, method
from raycl.methods.distiller import Distiller
from raycl.methods.exemplar_means import ExemplarMeans


@method("icarl")
class ICaRL(Distiller, ExemplarMeans):
    """iCaRL (Rebuffi et al., 2017): distil on new rows and exemplars, and predict by the exemplars' means.

    The loss is the mean binary cross-entropy over the classes seen. An old class's target is the previous
    network's sigmoid, and a new one's is the label.
    """

    printed_name = "iCaRL"
    memory_use = "mixed"
    needs_new_classes = True
    defaults = {"writer": "herding"}

    def loss(self, net: Net, new: Batch, old: Batch | None, state: State) -> torch.Tensor:
        target = new.one_hot(net.classes)
        if "teacher" in state:
            target = net.as_of(state["teacher"], new.x).sigmoid().where(state["old"], target)
        losses = F.binary_cross_entropy_with_logits(net(new.x), target, reduction="none").mean(0)
        return losses.where(state["seen"], 0).sum() / state["seen"].sum()

    def workload(self, new: int, old: int, task: int) -> tuple[int, float]:
        return 1, new * 4 / 3  # the teacher costs a third of a gradient
