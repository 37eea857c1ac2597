"""A linear layer's matrix products, by the faster of the two libraries that torch ships.

torch gives float32 products to MKL, which leaves AVX-512 unused on AMD processors. oneDNN uses it on any
processor, and is then twice as fast, but takes longer to get going.
"""

import functools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

MIN_ROWS = 16
MIN_MULTIPLICATIONS = 2_000_000


@functools.cache
def _available() -> bool:
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def _suits(x: Tensor, weight: Tensor) -> bool:
    rows = x.shape[0]
    large = rows >= MIN_ROWS and rows * weight.numel() >= MIN_MULTIPLICATIONS
    return large and x.dim() == 2 and x.dtype == weight.dtype == torch.float32 and x.is_cpu and _available()


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x Wᵀ + b, by the operator that torch.compile emits for it."""
    result: Tensor = torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")
    return result


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.weight = weight
        return _product(x, weight, bias)

    @staticmethod
    def backward(context: Any, delta: Tensor) -> tuple[Tensor | None, ...]:
        for_x, _, for_bias = context.needs_input_grad
        return _product(delta, context.weight.T) if for_x else None, None, delta.sum(0) if for_bias else None


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if not _suits(x, weight):
        return F.linear(x, weight, bias)
    if not torch.is_grad_enabled():
        return _product(x, weight, bias)
    return F.linear(x, weight, bias) if weight.requires_grad else _Linear.apply(x, weight, bias)


def add_outer(target: Tensor, delta: Tensor, x: Tensor, alpha: float, overwrite: bool) -> None:
    """target += alpha δᵀx; or with `overwrite`, target = δᵀx."""
    if len(x) >= 2 * MIN_ROWS and _suits(x, target):  # it cannot add in place, which fewer rows do not repay
        product = _product(delta.T, x.T)
        target.copy_(product) if overwrite else target.add_(product, alpha=alpha)
    else:
        target.addmm_(delta.T, x, beta=not overwrite, alpha=alpha)
