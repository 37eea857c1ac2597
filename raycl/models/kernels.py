"""The forward passes that a net gives to some of torch's layers. To autograd they are ordinary operators.

torch gives float32 products to MKL, which leaves AVX-512 unused on AMD processors. oneDNN uses it on any
processor, and is then twice as fast, but takes longer to get going.

torch's Mish takes a logarithm and a tanh. With e = exp(x) and n = e (e + 2), it is just x n / (n + 2).
"""

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raycl.models import convolution

MIN_ROWS = 16
MIN_MULTIPLICATIONS = 2_000_000
# With fewer channels than a vector holds, the backward pass of oneDNN's strided 1×1 convolution writes out of
# bounds, and can crash the process.
FEW_CHANNELS = 16
SATURATED = 20  # beyond this, n / (n + 2) is 1 even in float64, and (n + 2)² would soon overflow float32

_in_torch_func = getattr(torch._C, "_are_functorch_transforms_active", lambda: True)


def speed_up(layer: nn.Module) -> None:
    """Give a layer its forward pass, if there is one here. Its type stays what it was."""
    if (forward := _FORWARD.get(type(layer))) and "forward" not in vars(layer):
        layer.forward = MethodType(forward, layer)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x Wᵀ + b."""
    if not (_has_onednn() and _suits_onednn(x, weight)):
        return F.linear(x, weight, bias)
    return _Linear.apply(x, weight, bias) if torch.is_grad_enabled() else _product(x, weight, bias)


def mish(x: Tensor) -> Tensor:
    if not _is_plain(x):
        return F.mish(x)
    return _Mish.apply(x) if x.requires_grad else _mish_terms(x)[2].mul_(x)


def _convolution(layer: nn.Conv2d, input: Tensor) -> Tensor:
    if convolution.wanted.get() and torch.is_grad_enabled() and convolution.suits(layer, input):
        return convolution.convolved(layer, input)
    if layer.weight.shape[1] < FEW_CHANNELS and (layer.kernel_size, layer.padding) == ((1, 1), (0, 0)):
        down, across = layer.stride
        return F.conv2d(input[..., ::down, ::across], layer.weight, layer.bias, groups=layer.groups)
    return nn.Conv2d.forward(layer, input)


def _batch_norm(layer: nn.Module, input: Tensor) -> Tensor:
    """Without cuDNN, which kills the CUDA context unless the layer's weights start at a multiple of 16 bytes.

    In a flat vector they can start anywhere.
    """
    cudnn: Any = torch.backends.cudnn
    before, cudnn.enabled = cudnn.enabled, False
    try:
        return type(layer).forward(layer, input)
    finally:
        cudnn.enabled = before


_FORWARD: dict[type[nn.Module], Callable[..., Tensor]] = {
    **dict.fromkeys((nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d), _batch_norm),
    nn.Conv2d: _convolution,
    nn.Linear: lambda layer, input: linear(input, layer.weight, layer.bias),
    nn.Mish: lambda layer, input: F.mish(input, inplace=True) if layer.inplace else mish(input),
}


def _is_plain(x: Tensor) -> bool:
    return type(x) is Tensor and x.is_cpu and not (_in_torch_func() or torch.is_autocast_enabled("cpu"))


@functools.cache
def _has_onednn() -> bool:
    return (
        hasattr(torch.ops.mkldnn, "_linear_pointwise") and torch.backends.cpu.get_cpu_capability() == "AVX512"
    )


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    rows = x.shape[0] if type(x) is Tensor and x.dim() == 2 else 0
    large = rows >= MIN_ROWS and rows * weight.numel() >= MIN_MULTIPLICATIONS
    return large and x.dtype == weight.dtype == torch.float32 and _is_plain(x)


def _product(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """By the operator that torch.compile emits for it."""
    result: Tensor = torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")
    return result


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(context: Any, delta: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (for_x, for_weight, for_bias) = context.saved_tensors, context.needs_input_grad
        return (
            linear(delta, weight.T) if for_x else None,
            linear(delta.T, x.T) if for_weight else None,
            delta.sum(0) if for_bias else None,
        )


def _mish_terms(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """e, n + 2 and n / (n + 2)."""
    e = x.clamp(max=SATURATED).exp_()
    n = (e + 2).mul_(e)
    below = n + 2
    return e, below, n.div_(below)


class _Mish(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        e, below, gate = _mish_terms(x)
        context.save_for_backward(x, torch.addcmul(gate, e.addcmul_(e, e).div_(below.square_()), x, value=4))
        return gate.mul_(x)

    @staticmethod
    def backward(context: Any, delta: Tensor) -> Tensor:
        x, slope = context.saved_tensors
        if torch.is_grad_enabled():  # the gradient is to be differentiated in turn
            return torch.autograd.grad(F.mish(x), x, delta, create_graph=True)[0]
        return delta * slope
