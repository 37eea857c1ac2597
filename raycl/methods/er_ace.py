from __future__ import annotations

from raycl.lazy import F, torch
from raycl.methods.base import Batch, Method, Net, State, TaskView, class_mask, method


@method("er-ace")
class AsymmetricReplay(Method):
    """ER with asymmetric cross-entropy (Caccia et al., 2022): new rows do not push old classes down.

    The loss is the new rows' cross-entropy among the current task's classes, plus the memory rows' among all
    classes seen. With one class a task, it learns nothing from the new rows.
    """

    printed_name = "ER-ACE"
    replays = True
    defaults = {"writer": "reservoir", "write_after": "step"}

    def start_task(self, net: Net, task: TaskView, state: State) -> None:
        state["current"] = class_mask(net, task.classes)
        state["seen"] = state["current"] | state.get("seen", False)

    def loss(self, net: Net, new: Batch, old: Batch | None, state: State) -> torch.Tensor:
        logits = net.logits(new + old)
        loss = F.cross_entropy(logits[: len(new)].where(state["current"], -torch.inf), new.y)
        if old is None:
            return loss
        return loss + F.cross_entropy(logits[len(new) :].where(state["seen"], -torch.inf), old.y)
