"""Mish from one exponential. On a CPU, torch's own takes a logarithm and a tanh too, and thrice the time.

With e = exp(x) and n = e (e + 2), mish(x) = x n / (n + 2).
"""

from typing import Any

import torch
from torch import Tensor

SATURATED = 20  # beyond this, n / (n + 2) is 1 even in float64, and (n + 2)² would soon overflow float32


def _terms(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """e, n + 2 and n / (n + 2)."""
    e = x.clamp(max=SATURATED).exp_()
    n = (e + 2).mul_(e)
    below = n + 2
    return e, below, n.div_(below)


class _Mish(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        e, below, gate = _terms(x)
        context.slope = torch.addcmul(gate, e.addcmul_(e, e).div_(below.square_()), x, value=4)
        return gate.mul_(x)

    @staticmethod
    def backward(context: Any, delta: Tensor) -> Tensor:
        slope: Tensor = context.slope
        return delta * slope


def mish(x: Tensor) -> Tensor:
    """It has a first derivative only."""
    return _Mish.apply(x) if x.requires_grad else _terms(x)[2].mul_(x)
