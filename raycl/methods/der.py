from __future__ import annotations

from raycl.component import setting
from raycl.lazy import F, torch
from raycl.methods.base import Batch, Method, Net, State, method


@method("der")
class LogitReplay(Method):
    """Dark experience replay (Buzzega et al., 2020): match the logits that memory rows had when written.

    The loss is cross-entropy on the new rows, plus α × the mean, over rows and logits, of the squared error.
    """

    printed_name = "DER"
    replays = True
    keeps_as_trained = True
    defaults = {"writer": "reservoir", "write_after": "step"}

    alpha: float = setting(default=0.1, help="α, the weight of logit matching", ge=0)

    def keep(self, net: Net, batch: Batch, state: State) -> torch.Tensor:
        return net.logits(batch)

    def loss(self, net: Net, new: Batch, old: Batch | None, state: State) -> torch.Tensor:
        if old is None or old.kept is None:
            return super().loss(net, new, old, state)
        current, matched = net.logits_apart(new, old)
        return F.cross_entropy(current, new.y) + self.alpha * (matched - old.kept).square().mean()
