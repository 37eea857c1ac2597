from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from raycl.models.initial import filled


class Perceptron(nn.Module):
    # Inputs go to nn.Linear layers and nowhere else, so testing can fold a permutation into their weights.
    linear_input = True

    def __init__(self, widths: list[int], activation: str, init: str, rng: np.random.Generator) -> None:
        super().__init__()
        self.layers = nn.ModuleList(filled(nn.Linear(*pair), init, rng) for pair in pairwise(widths))
        self.activation: Callable[[Tensor], Tensor] = nn.Mish() if activation == "mish" else torch.relu_

    def forward(self, x: Tensor) -> Tensor:
        *hidden, head = self.layers
        for layer in hidden:
            x = self.activation(layer(x))
        return head(x)
