"""First weights, drawn with NumPy so that they are the same on every device and version of torch."""

import numpy as np
import torch
from torch import nn


def filled(layer: nn.Linear | nn.Conv2d, init: str, rng: np.random.Generator) -> nn.Module:
    """The layer, with its weights and bias set by the named scheme."""
    shape = tuple(layer.weight.shape)
    bias = 0.0
    if init == "truncated-normal":
        values, bias = 0.1 * _truncated_normal(shape, rng), 0.1
    elif init == "glorot":
        values = rng.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape))
    elif init == "pytorch":
        values = rng.uniform(-1, 1, shape) / np.sqrt(np.prod(shape[1:]))
    else:
        # Chaudhry et al.'s code: a convolution's fan-in counts its side k, not its area k².
        values = rng.uniform(-1, 1, shape) / np.sqrt(np.prod(shape[1:3]))
    with torch.no_grad():
        layer.weight.copy_(torch.from_numpy(values))
        if layer.bias is not None and init == "pytorch":
            layer.bias.copy_(torch.from_numpy(rng.uniform(-1, 1, shape[0]) / np.sqrt(np.prod(shape[1:]))))
        elif layer.bias is not None:
            layer.bias.fill_(bias)
    return layer


def _truncated_normal(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    values = rng.standard_normal(shape).ravel()
    redraw = np.arange(values.size)
    while len(redraw := redraw[np.abs(values[redraw]) > 2]):
        values[redraw] = rng.standard_normal(len(redraw))
    return values.reshape(shape)
