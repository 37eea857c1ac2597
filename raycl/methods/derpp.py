from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from raycl.component import setting
from raycl.lazy import F, torch
from raycl.methods.base import Batch, Net, Network, State, method
from raycl.methods.der import LogitReplay


@method("derpp")
class DarkReplay(LogitReplay):
    """DER++ (Buzzega et al., 2020): match stored logits, and rehearse stored labels.

    The loss is `der`'s on one memory batch, plus β × cross-entropy on a second.
    """

    printed_name = "DER++"
    draws = 2

    beta: float = setting(default=0.5, help="β, the weight of label rehearsal", ge=0)

    @classmethod
    def revision_among(cls, parts: Mapping[str, Any]) -> int | str:
        """In the first revision its three batches shared one pass, which matters only with BatchNorm."""
        return f"{cls.revision}.1" if parts.get("network", Network).may_couple_rows else cls.revision

    def loss(self, net: Net, new: Batch, old: Batch | None, state: State) -> torch.Tensor:
        if old is None or old.kept is None:
            return super().loss(net, new, old, state)
        half = len(old) // 2
        current, matched, rehearsed = net.logits_apart(new, old[:half], old[half:])
        return (
            F.cross_entropy(current, new.y)
            + self.alpha * (matched - old.kept[:half]).square().mean()
            + self.beta * F.cross_entropy(rehearsed, old.y[half:])
        )
