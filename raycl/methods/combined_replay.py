from __future__ import annotations

from raycl.component import setting
from raycl.lazy import torch
from raycl.methods.ahb import sigmoid_loss, true_target
from raycl.methods.base import Batch, Method, Net, State, TaskView, method


@method("combined-replay")
class CombinedReplay(Method):
    """Combined Replay (Solinas et al., 2021): rehearse pseudo-samples grown from a tiny memory.

    The teacher is the auto-hetero network as the last task left it. x₀ is a memory row plus noise; the
    teacher's whole sigmoid output on xᵢ is the target of xᵢ, and the first part of that output is xᵢ₊₁.
    R reinjections give R + 1 rows for each memory row. Stored labels are not used.
    """

    printed_name = "Combined Replay"
    replays = True
    noisy = True
    reconstructs = True

    noise: float = setting(default=0.05, help="σ of the noise on memory rows", ge=0, later=True)
    reinjections: int = setting(
        default=4, help="times that the teacher's output is fed back", ge=0, le=1000, later=True
    )

    def start_task(self, net: Net, task: TaskView, state: State) -> None:
        state["teacher"] = net.snapshot()

    def rehearse(self, net: Net, old: Batch, state: State) -> Batch:
        assert old.noise is not None
        x = old.x + self.noise * old.noise
        inputs, targets = [], []
        for _ in range(self.reinjections + 1):
            inputs.append(x)
            targets.append(net.as_of(state["teacher"], x).sigmoid_())
            x = targets[-1][:, : -net.classes]
        return old.replace(x=torch.stack(inputs, dim=1), target=torch.stack(targets, dim=1), noise=None)

    def loss(self, net: Net, new: Batch, old: Batch | None, state: State) -> torch.Tensor:
        x, target = new.x, true_target(net, new)
        if old is not None and old.target is not None:
            x, target = torch.cat([x, old.x.flatten(0, 1)]), torch.cat([target, old.target.flatten(0, 1)])
        return sigmoid_loss(net(x), target).mean()

    def end_task(self, net: Net, task: TaskView, state: State) -> None:
        del state["teacher"]

    def workload(self, new: int, old: int, task: int) -> tuple[int, float]:
        return 1, new + old * (self.reinjections + 1) * 4 / 3  # the teacher costs a third of a gradient
