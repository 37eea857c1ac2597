from __future__ import annotations

from raycl.lazy import torch
from raycl.methods.base import Batch, Method, Net, State, method


@method("agem")
class AGEM(Method):
    """Averaged GEM (Chaudhry et al., 2019): never step against the memory's gradient.

    With g the new rows' gradient and r the memory rows': if g·r < 0, then g ← g − (g·r / r·r) r.
    """

    printed_name = "A-GEM"
    replays = True

    def update(self, net: Net, new: Batch, old: Batch | None, state: State) -> None:
        if old is None:
            return super().update(net, new, old, state)
        r = net.gradient(lambda: self.loss(net, old, None, state))
        g = net.gradient(lambda: self.loss(net, new, None, state))
        norm = r @ r
        conflict = torch.where(norm > 0, (g @ r).clamp(max=0) / norm, 0)
        return net.step(g.sub_(r.mul_(conflict)))

    def workload(self, new: int, old: int, task: int) -> tuple[int, float]:
        return 2, new + old
