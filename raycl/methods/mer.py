from __future__ import annotations

from functools import partial

from raycl.component import setting
from raycl.methods.base import Batch, Method, Net, State, method


@method("mer")
class MetaExperienceReplay(Method):
    """Meta-experience replay (Riemer et al., 2019): a Reptile update over memory rows and the new batch.

    From θ₀, one step on each memory row alone, then one on the new batch at s times the rate. Then
    θ ← θ₀ + γ(θ − θ₀). BatchNorm's statistics are not pulled back.
    """

    printed_name = "MER"
    replays = True

    speed: float = setting(default=10.0, help="s: the new batch's step is at s times the rate", gt=0)
    gamma: float = setting(default=0.1, help="γ: the share of the way moved that is kept", gt=0, le=1)

    def update(self, net: Net, new: Batch, old: Batch | None, state: State) -> None:
        start = net.weights.clone()
        for row in old or ():
            net.descend(partial(self.loss, net, row, None, state))
        net.descend(partial(self.loss, net, new, None, state), self.speed)
        net.weights.sub_(start).mul_(self.gamma).add_(start)

    def workload(self, new: int, old: int, task: int) -> tuple[int, float]:
        return old + 1, new + 2 * old  # a row on its own costs about twice its share of a batch
