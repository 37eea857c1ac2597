from __future__ import annotations

from raycl.component import setting
from raycl.lazy import F, torch
from raycl.methods.base import Batch, Method, Net, State, TaskView, method


@method("mir")
class MaximallyInterferedRetrieval(Method):
    """Maximally interfered retrieval (Aljundi et al., 2019): replay what the next step would harm most.

    θ′ is θ after a plain step on the new rows. Of some candidates from earlier tasks, the `replay_batch`
    whose loss rises most from θ to θ′ are replayed. The step from θ is on the sum of the two mean losses.
    """

    printed_name = "MIR"
    replays = True
    replays_current_task = False
    defaults = {"writer": "reservoir", "write_after": "step"}

    candidates: int = setting(default=50, help="memory rows to choose among", ge=1, le=10_000, later=True)

    def rows_drawn(self, replay_batch: int) -> int:
        return max(self.candidates, replay_batch)

    def start_task(self, net: Net, task: TaskView, state: State) -> None:
        state["ranks"] = torch.arange(task.replay_batch, device=net.weights.device)

    def update(self, net: Net, new: Batch, old: Batch | None, state: State) -> None:
        gradient = net.gradient(lambda: self.loss(net, new, None, state))
        if old is None:
            return net.step(gradient)
        now = net.snapshot()
        ahead = now - F.pad(net.rate * gradient, (0, len(now) - len(gradient)))
        before, after = (
            F.cross_entropy(net.masked(net.as_of(weights, old.x), old), old.y, reduction="none")
            for weights in (now, ahead)
        )
        harmed = old[(before - after).argsort(stable=True)[state["ranks"][: len(old)]]]
        return net.step(gradient + net.gradient(lambda: self.loss(net, harmed, None, state)))

    def end_task(self, net: Net, task: TaskView, state: State) -> None:
        del state["ranks"]

    def workload(self, new: int, old: int, task: int) -> tuple[int, float]:
        return 3, 2 * new + 2 * old / 3
