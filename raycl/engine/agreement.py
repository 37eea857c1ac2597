"""Whether two ways of taking a step come to the same thing."""

from collections.abc import Callable

import torch
from torch import Tensor

from raycl.engine.inputs import Tensors


def disagreement(tensors: Tensors, shortcut: Callable[[], object], plain: Callable[[], object]) -> str | None:
    """Change some (runs, …) tensors in two ways from one start, and name the first on which the two differ.

    Rounding is allowed for, as a small share of how far each run's tensor moved. The tensors end as `plain`
    leaves them. It takes memory for one more copy of them.
    """
    other = {name: tensor.clone() for name, tensor in tensors.items()}
    shortcut()
    moved = {}
    for name, tensor in tensors.items():
        start, other[name] = other[name], tensor.clone()
        moved[name] = _distance(tensor, start)
        tensor.copy_(start)
    plain()
    for name, tensor in tensors.items():
        if not tensor.is_floating_point():
            same = (tensor == other[name]).all()
        else:
            eps, size = torch.finfo(tensor.dtype).eps, _distance(tensor, tensor.new_zeros(()))
            close = (
                _distance(tensor, other[name]) <= eps**0.25 * moved[name].nan_to_num(0, 0) + 10 * eps * size
            )
            same = (close | ~size.isfinite()).all()  # a run that has diverged is not evidence
        if not same:
            return name
    return None


def _distance(one: Tensor, other: Tensor) -> Tensor:
    """For each run. Equal infinities, as in masked logits, are no distance apart."""
    apart = torch.where(one == other, 0, one - other) if one.is_floating_point() else (one != other).float()
    return torch.linalg.vector_norm(apart.reshape(len(apart), -1), dim=1)
