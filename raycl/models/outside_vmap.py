"""In-place kernels that `vmap` has no rule for, given all of a batch's runs at once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def outside_vmap(kernel: Callable[..., object], *tensors: Tensor) -> None:
    """Call `kernel` on plain tensors, with the runs on a new first axis. With no batch, there is one."""
    _Outside.apply(kernel, *tensors)


class _Outside(torch.autograd.Function):
    @staticmethod
    def forward(kernel: Callable[..., object], *tensors: Tensor) -> None:
        kernel(*(tensor[None] for tensor in tensors))

    @staticmethod
    def setup_context(context: Any, inputs: object, output: None) -> None:
        pass

    @staticmethod
    def vmap(batch: Any, axes: tuple[int | None, ...], kernel: Any, *tensors: Tensor) -> tuple[None, None]:
        kernel(
            *(
                tensor.expand(batch.batch_size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)
                for tensor, axis in zip(tensors, axes[1:], strict=True)
            )
        )
        return None, None
