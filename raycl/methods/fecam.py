from __future__ import annotations

from raycl.component import setting
from raycl.lazy import F, torch
from raycl.methods.base import Batch, Method, Net, State, TaskView, method

# Where rows have a constant sum, as one-hot columns do, γ₂ makes R singular.
LEAST_EIGENVALUE = 1e-3


@method("fecam")
class FeCAM(Method):
    """FeCAM (Goswami et al., 2023): the nearest class by its own Mahalanobis distance. It has no network.

    Inputs are taken to a power, with their signs kept. A class's covariance gains γ₁ × its mean variance on
    the diagonal, and γ₂ × its mean covariance elsewhere, and is scaled to a correlation matrix R. The
    distance is dᵀR⁻¹d, where d is the input less the class's mean, each scaled to unit length.
    """

    printed_name = "FeCAM"
    trains = False
    needs_new_classes = True

    power: float = setting(default=0.5, help="Tukey's transform; the authors use 1 for a ViT", gt=0, le=1)
    gamma1: float = setting(default=1.0, help="γ₁, the shrinkage of the diagonal", gt=0)
    gamma2: float = setting(default=1.0, help="γ₂, that of the rest; they use 0 for a ViT", ge=0)
    unit_inputs: bool = setting(default=False, help="scale rows to unit length first, as they do for a ViT")

    def prepared(self, x: torch.Tensor) -> torch.Tensor:
        x = F.normalize(x.double()) if self.unit_inputs else x.double()
        return x.abs().pow(self.power).copysign(x)

    def end_task(self, net: Net, task: TaskView, state: State) -> None:
        rows = next(task.batches(2**62))
        for label in rows.y.unique().tolist():
            x = self.prepared(rows.x[rows.y == label])
            state[f"mean {label}"] = F.normalize(x.mean(0), dim=0)
            values, vectors = torch.linalg.eigh(self.correlation(x - x.mean(0)))
            state[f"precision {label}"] = vectors / values.clamp(min=LEAST_EIGENVALUE) @ vectors.T

    def correlation(self, deviations: torch.Tensor) -> torch.Tensor:
        scatter, width = deviations.T @ deviations, deviations.shape[1]
        variances = scatter.diagonal() + self.gamma1 * scatter.diagonal().mean() + 1e-30  # for a lone row
        scatter += self.gamma2 * (scatter.sum() - scatter.trace()) / max(width * (width - 1), 1)
        return (scatter / variances.sqrt().outer(variances.sqrt())).fill_diagonal_(1)

    def predict(self, net: Net, batch: Batch, state: State) -> torch.Tensor:
        x = F.normalize(self.prepared(batch.x))
        scores = x.new_full((len(x), net.classes), -torch.inf)
        for label in range(net.classes):
            if f"mean {label}" in state:
                d = x - state[f"mean {label}"]
                scores[:, label] = -(d @ state[f"precision {label}"] * d).sum(1)
        return scores

    def other_work(self, width: int, classes: int, rows: float, tested: float) -> float:
        return 2 * tested * classes * width**2
