from __future__ import annotations

from raycl.lazy import torch
from raycl.methods.ahb import AutoHeteroBuffer
from raycl.methods.base import Batch, Net, State, TaskView, method


@method("icarl-fc")
class FullyConnectedICaRL(AutoHeteroBuffer):
    """iCaRL's distillation (Rebuffi et al., 2017) alone, as in Solinas et al. (2021).

    A sigmoid classifier under binary cross-entropy. A new row's target is its label, and a memory row's is
    the output of the network as the last task left it. There is no herding and no nearest-mean rule.
    """

    printed_name = "iCaRL-FC"
    reconstructs = False

    def start_task(self, net: Net, task: TaskView, state: State) -> None:
        state["teacher"] = net.snapshot()

    def target(self, net: Net, batch: Batch) -> torch.Tensor:
        return batch.one_hot(net.classes)

    def rehearse(self, net: Net, old: Batch, state: State) -> Batch:
        return old.replace(target=net.as_of(state["teacher"], old.x).sigmoid_())

    def end_task(self, net: Net, task: TaskView, state: State) -> None:
        del state["teacher"]
