from __future__ import annotations

from functools import partial

import numpy as np

from raycl.component import setting
from raycl.lazy import torch
from raycl.methods.base import Batch, Method, Net, State, method

RIDGE = 1e-3


@method("gem")
class GEM(Method):
    """Gradient episodic memory (Lopez-Paz and Ranzato, 2017): never step against any earlier task's gradient.

    G has a gradient for each task in the memory, and g is the new rows'. If any entry of Gg is negative, the
    step is along g + Gᵀv, where v ≥ margin minimises ½ vᵀ(GGᵀ + 0.001 I)v + (Gg)ᵀv.
    """

    printed_name = "GEM"
    replays = True
    memory_use = "whole"
    packable = False  # SciPy solves for v
    defaults = {"writer": "task-balanced"}

    margin: float = setting(default=0.5, help="the least weight of each task's gradient", ge=0, later=True)

    def update(self, net: Net, new: Batch, old: Batch | None, state: State) -> None:
        if old is None:
            return super().update(net, new, old, state)
        tasks = [old[old.task == task] for task in old.task.unique()]
        gradients = torch.stack(
            [net.gradient(partial(self.loss, net, rows, None, state)) for rows in (*tasks, new)]
        )
        past, g = gradients[:-1], gradients[-1]
        if (past @ g < 0).any():
            exact = gradients.double()
            g = g + g.new_tensor(self.weights((exact[:-1] @ exact.T).cpu().numpy())) @ past
        return net.step(g)

    def weights(self, products: np.ndarray) -> np.ndarray:
        """v, from GGᵀ and Gg side by side. With v = margin + u, it is a least-squares problem in u ≥ 0."""
        from scipy.optimize import nnls

        if not np.isfinite(products).all():
            return np.full(len(products), np.nan)
        values, vectors = np.linalg.eigh(products[:, :-1])
        roots = np.sqrt(values.clip(0) + RIDGE)
        root, least = roots[:, None] * vectors.T, np.full(len(products), self.margin)
        return least + nnls(root, -(vectors.T @ products[:, -1]) / roots - root @ least)[0]

    def workload(self, new: int, old: int, task: int) -> tuple[int, float]:
        return 1 + task, new + old / 2
