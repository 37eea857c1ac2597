from __future__ import annotations

from raycl.component import setting
from raycl.lazy import torch
from raycl.methods.base import Batch, Method, Net, State, TaskView, method

PENALTIES = [10.0**power for power in range(8, -9, -1)]
# Under this share of G's trace, a penalty is lost in G's rounding errors.
LEAST_PENALTY = 1e-13


@method("ranpac")
class RanPAC(Method):
    """RanPAC (McDonnell et al., 2023), with no adapter: ridge regression on random features. No network.

    With W standard normal and h = relu(xW), it sums G = Σ h hᵀ and Q = Σ h yᵀ, and has weights (G + λI)⁻¹Q.
    Each task picks λ from 10⁻⁸ … 10⁸: the one that, fitted to 80% of its training rows, has the least squared
    error on the rest.
    """

    printed_name = "RanPAC"
    trains = False
    tiny = {"expansion": 40}

    expansion: int = setting(default=10_000, help="random features; G has its square", ge=1, le=30_000)

    def expanded(self, batch: Batch, state: State) -> torch.Tensor:
        return (batch.x.double() @ state["projection"]).relu_()

    def end_task(self, net: Net, task: TaskView, state: State) -> None:
        rows = next(task.batches(2**62))
        if not task.index:
            normal = task.rng.standard_normal((rows.x.shape[1], self.expansion))
            state["projection"] = torch.from_numpy(normal).to(rows.x.device)
            state["gram"] = state["projection"].new_zeros(self.expansion, self.expansion)
        h, y = self.expanded(rows, state), rows.one_hot(net.classes).double()
        state["gram"].addmm_(h.T, h)
        state["moments"] = state.get("moments", 0) + h.T @ y
        state["penalty"] = _best_penalty(h, y).clamp(min=LEAST_PENALTY * state["gram"].trace())
        shifted = state["gram"].clone()
        shifted.diagonal().add_(state["penalty"])
        state["weights"] = torch.cholesky_solve(state["moments"], torch.linalg.cholesky(shifted))

    def predict(self, net: Net, batch: Batch, state: State) -> torch.Tensor:
        return self.expanded(batch, state) @ state["weights"]

    def other_work(self, width: int, classes: int, rows: float, tested: float) -> float:
        return 2 * self.expansion * ((rows + tested) * width + rows * self.expansion + self.expansion**2 / 6)


def _best_penalty(h: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """One eigendecomposition, of the smaller of h hᵀ and hᵀh, serves all. Of equals, the largest wins."""
    cut = max(1, len(h) * 4 // 5)
    fitted, held = h[:cut], h[cut:]
    if cut < h.shape[1]:
        values, vectors = torch.linalg.eigh(fitted @ fitted.T)
        left, right = held @ fitted.T @ vectors, vectors.T @ y[:cut]
    else:
        values, vectors = torch.linalg.eigh(fitted.T @ fitted)
        left, right = held @ vectors, vectors.T @ (fitted.T @ y[:cut])
    penalties, values = h.new_tensor(PENALTIES), values.clamp(min=0)[:, None]
    errors = torch.stack(
        [(left @ (right / (values + penalty)) - y[cut:]).square().sum() for penalty in penalties]
    )
    return penalties[errors <= errors.min() * (1 + 1e-6)][0]
