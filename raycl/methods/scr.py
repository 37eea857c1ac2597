from __future__ import annotations

from raycl.component import setting
from raycl.lazy import F, torch
from raycl.methods.base import Batch, Net, State, TaskView, method
from raycl.methods.exemplar_means import ExemplarMeans
from raycl.models.net import MASKED


@method("scr")
class SupervisedContrastiveReplay(ExemplarMeans):
    """Supervised contrastive replay (Mai et al., 2021): draw a class's rows together, and predict by means.

    New and memory rows are projected to unit vectors u, as they are and augmented. Vector i's loss is the
    mean, over the others p of its class, of −log[exp(uᵢ·uₚ / τ) / Σ exp(uᵢ·uₐ / τ)], the sum over all a ≠ i.
    """

    printed_name = "SCR"
    two_views = True
    defaults = {"writer": "reservoir", "write_after": "step", "replay_batch": 100, "augment": "crop-flip"}

    temperature: float = setting(default=0.07, help="τ, which divides the similarities", gt=0)
    projection: int = setting(default=128, help="outputs of the projection head", ge=1, le=10_000)

    def own_modules(self, net: Net) -> dict[str, torch.nn.Module]:
        nn, width = torch.nn, net.head.in_features
        return {
            "projection": nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, self.projection))
        }

    def start_task(self, net: Net, task: TaskView, state: State) -> None:
        from raycl.models.initial import filled

        for layer in () if task.index else net.own["projection"].children():
            if isinstance(layer, torch.nn.Linear):
                filled(layer, "pytorch", task.rng)

    def loss(self, net: Net, new: Batch, old: Batch | None, state: State) -> torch.Tensor:
        rows = new + old
        assert rows.unaugmented is not None
        features = torch.cat([net.features(rows.unaugmented), net.features(rows.x)])
        u, y = F.normalize(net.own["projection"](features)), rows.y.repeat(2)
        others = ~torch.eye(len(y), dtype=torch.bool, device=y.device)
        alike = (y[:, None] == y) & others
        logs = (u @ u.T / self.temperature).where(others, MASKED).log_softmax(1)
        return -(logs.where(alike, 0).sum(1) / alike.sum(1)).mean()

    def workload(self, new: int, old: int, task: int) -> tuple[int, float]:
        return 2, 2 * (new + old)
