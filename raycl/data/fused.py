"""A trained torchvision ResNet of bottleneck blocks, rewritten for inference."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


class Fused:
    """A convolution, its BatchNorm, a residual sum and a ReLU.

    On a CPU they are one call of oneDNN, by the operators that torch.compile emits. The weights are laid out
    for it once, where `conv2d` would do so on every call.
    """

    def __init__(self, conv: nn.Conv2d, norm: nn.BatchNorm2d, device: str, relu: bool = True) -> None:
        conv = fuse_conv_bn_eval(conv, norm).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.conv, self.relu, self.weight = conv, relu, conv.weight.detach()
        self.onednn = device == "cpu" and torch.backends.mkldnn.is_available()

    def __call__(self, x: Tensor, onto: Tensor | None = None) -> Tensor:
        """The output; with `onto`, which it may overwrite, the output added to that."""
        conv, operators = self.conv, torch.ops.mkldnn
        if not self.onednn:
            y = conv(x) if onto is None else conv(x).add_(onto)
            return F.relu_(y) if self.relu else y
        geometry = conv.padding, conv.stride, conv.dilation, conv.groups
        if not self.weight.is_mkldnn:
            self.weight = operators._reorder_convolution_weight(self.weight, *geometry, x.shape)
        inputs, after = (x, self.weight, conv.bias, *geometry), "relu" if self.relu else "none"
        if onto is None:
            return operators._convolution_pointwise.default(*inputs, after, [], "")
        return operators._convolution_pointwise_.binary(onto, *inputs, "add", 1.0, after, [], "")


class Trunk:
    """All of the network up to its pooled values."""

    def __init__(self, network: Any, device: str) -> None:
        self.stem, self.pool = Fused(network.conv1, network.bn1, device), network.maxpool
        self.blocks = [
            (
                Fused(block.conv1, block.bn1, device),
                Fused(block.conv2, block.bn2, device),
                Fused(block.conv3, block.bn3, device),
                block.downsample and Fused(block.downsample[0], block.downsample[1], device, relu=False),
            )
            for block in (*network.layer1, *network.layer2, *network.layer3, *network.layer4)
        ]

    def __call__(self, x: Tensor) -> Tensor:
        x = self.pool(self.stem(x.contiguous(memory_format=torch.channels_last)))
        for first, second, third, shortcut in self.blocks:
            x = third(second(first(x)), onto=shortcut(x) if shortcut else x)
        return x.mean((2, 3))
