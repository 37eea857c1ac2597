from __future__ import annotations

from raycl.component import setting
from raycl.lazy import torch
from raycl.methods.base import Batch, Method, Net, State, TaskView, method
from raycl.methods.ncm import add_to_classes, class_means


@method("slda")
class StreamingLDA(Method):
    """Streaming linear discriminant analysis (Hayes and Kanan, 2020). It has no network.

    The first task gives class means, and their common covariance Σ with OAS shrinkage. Then, row by row, with
    d = x − μ and n rows seen, Σ ← (nΣ + n / (n + 1) d dᵀ) / (n + 1), and its class's mean μ takes the row in.
    With Λ = ((1 − ε)Σ + εI)⁻¹, a class's score is μᵀΛx − ½ μᵀΛμ.
    """

    printed_name = "SLDA"
    trains = False

    shrinkage: float = setting(default=1e-4, help="ε, the share of the identity in Σ", gt=0, le=1)

    def end_task(self, net: Net, task: TaskView, state: State) -> None:
        if task.index:
            for batch in task.batches(250):
                self.take_in(batch, state)
        else:
            self.fit_base(net, task, state)
        means, scatter = class_means(state), state["scatter"]
        shrunk = (1 - self.shrinkage) * scatter / state["counts"].sum()
        shrunk.diagonal().add_(self.shrinkage)
        state["weights"] = torch.linalg.solve(shrunk, means.T)

    def fit_base(self, net: Net, task: TaskView, state: State) -> None:
        for batch in task.batches(1000):
            add_to_classes(batch, state, net.classes)
        means, rows = class_means(state), state["counts"].sum()
        deviations = (batch.x.double() - means[batch.y] for batch in task.batches(1000))
        scatter = sum((d.T @ d for d in deviations), means.new_zeros(()))
        # Oracle approximating shrinkage (Chen et al., 2010), as scikit-learn has it.
        mean, square = scatter.diagonal().mean(), scatter.square().mean()
        share = (
            ((square + mean**2) / ((rows + 1) * (square - mean**2 / len(scatter)))).nan_to_num(1).clamp(0, 1)
        )
        state["scatter"] = (1 - share) * scatter
        state["scatter"].diagonal().add_(share * mean)

    def take_in(self, batch: Batch, state: State) -> None:
        """Many rows at once: each meets its class's mean as the rows before it have left it."""
        x, y = batch.x.double(), batch.y
        before = (y[:, None] == y).tril(-1).double()
        d = x - (state["sums"][y] + before @ x) / (state["counts"][y] + before.sum(1)).clamp(min=1)[:, None]
        seen = state["counts"].sum() + torch.arange(len(y), device=y.device)
        state["scatter"].addmm_(d.T * (seen / (seen + 1)), d)
        add_to_classes(batch, state, len(state["counts"]))

    def predict(self, net: Net, batch: Batch, state: State) -> torch.Tensor:
        return batch.x.double() @ state["weights"] - (class_means(state) * state["weights"].T).sum(1) / 2
