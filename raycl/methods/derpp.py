from __future__ import annotations

from raycl.component import setting
from raycl.lazy import F, torch
from raycl.methods.base import Batch, Method, Net, State, method


@method("derpp")
class DarkReplay(Method):
    """DER++ (Buzzega et al., 2020): match stored logits, and rehearse stored labels.

    The loss is cross-entropy on the new rows, plus α × the mean squared error between one memory batch's
    logits and those stored with it, plus β × cross-entropy on a second memory batch.
    """

    printed_name = "DER++"
    replays = True
    draws = 2
    defaults = {"writer": "reservoir", "write_after": "step"}

    alpha: float = setting(default=0.1, help="α, the weight of logit matching", ge=0)
    beta: float = setting(default=0.5, help="β, the weight of label rehearsal", ge=0)

    def keep(self, net: Net, batch: Batch, state: State) -> torch.Tensor:
        return net.logits(batch)

    def loss(self, net: Net, new: Batch, old: Batch | None, state: State) -> torch.Tensor:
        if old is None or old.kept is None:
            return super().loss(net, new, old, state)
        half = len(old) // 2
        current, matched, rehearsed = net.logits(new + old).split([len(new), half, half])
        return (
            F.cross_entropy(current, new.y)
            + self.alpha * (matched - old.kept[:half]).square().mean()
            + self.beta * F.cross_entropy(rehearsed, old.y[half:])
        )
