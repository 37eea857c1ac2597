from __future__ import annotations

from raycl.component import setting
from raycl.lazy import F, torch
from raycl.methods.base import Batch, Method, Net, State, method, replay_mean


@method("er")
class ExperienceReplay(Method):
    """Experience replay (Chaudhry et al., 2019): one mean cross-entropy over new and memory rows."""

    printed_name = "ER"
    replays = True

    reinjections: int = setting(
        default=0, help="each memory row counts R + 1 times", ge=0, le=1000, later=True
    )

    def loss(self, net: Net, new: Batch, old: Batch | None, state: State) -> torch.Tensor:
        rows = new + old
        if old is None or not self.reinjections:
            return F.cross_entropy(net.logits(rows), rows.y)
        losses = F.cross_entropy(net.logits(rows), rows.y, reduction="none")
        return replay_mean(losses, len(new), self.reinjections + 1)
