from __future__ import annotations

from raycl.lazy import F, torch
from raycl.methods.base import Batch, Method, Net, State, method


@method("multi-task")
class MultiTask(Method):
    """All tasks shuffled together and tested once: what the network can do with nothing to forget.

    Training takes the softmax over all outputs, even where tasks have heads (Chaudhry et al., 2019).
    """

    printed_name = "Multi-task"
    joint = True

    def loss(self, net: Net, new: Batch, old: Batch | None, state: State) -> torch.Tensor:
        return F.cross_entropy(net(new.x), new.y)
