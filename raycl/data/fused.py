"""A trained torchvision ResNet of bottleneck blocks, rewritten for inference."""

import functools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


class Fused:
    """A convolution, its BatchNorm, a residual sum and a ReLU.

    With `onednn` they are one call of oneDNN, by the private operators that torch.compile emits. The weights
    are laid out for it once, where `conv2d` would do so on every call.
    """

    def __init__(
        self, conv: nn.Conv2d, norm: nn.BatchNorm2d, device: str, onednn: bool, relu: bool = True
    ) -> None:
        conv = fuse_conv_bn_eval(conv, norm).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.conv, self.onednn, self.relu, self.weight = conv, onednn, relu, conv.weight.detach()

    def __call__(self, x: Tensor, onto: Tensor | None = None) -> Tensor:
        """The output; with `onto`, which it may overwrite, the output added to that."""
        conv = self.conv
        if not self.onednn:
            y = conv(x) if onto is None else conv(x).add_(onto)
            return F.relu_(y) if self.relu else y
        operators = torch.ops.mkldnn
        geometry = conv.padding, conv.stride, conv.dilation, conv.groups
        if not self.weight.is_mkldnn:
            self.weight = operators._reorder_convolution_weight(self.weight, *geometry, x.shape)
        inputs, after = (x, self.weight, conv.bias, *geometry), "relu" if self.relu else "none"
        if onto is None:
            return operators._convolution_pointwise.default(*inputs, after, [], "")
        return operators._convolution_pointwise_.binary(onto, *inputs, "add", 1.0, after, [], "")


@functools.cache
def onednn_works() -> bool:
    """Whether this torch has those operators, and they give what the plain ones give."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        conv, norm = nn.Conv2d(8, 8, 3, padding=1).float().eval(), nn.BatchNorm2d(8).float().eval()
        x = torch.randn(2, 8, 4, 4).float().contiguous(memory_format=torch.channels_last)

        def outputs(onednn: bool) -> Tensor:
            with_relu, without = (Fused(conv, norm, "cpu", onednn, relu) for relu in (True, False))
            return torch.stack([with_relu(x), with_relu(x, onto=x.clone()), without(x)])

        try:
            return torch.allclose(outputs(onednn=True), outputs(onednn=False), atol=1e-4)
        except (AttributeError, RuntimeError, TypeError):
            return False


class Trunk:
    """All of the network up to its pooled values."""

    def __init__(self, network: Any, device: str) -> None:
        fused = functools.partial(Fused, device=device, onednn=device == "cpu" and onednn_works())
        self.stem, self.pool = fused(network.conv1, network.bn1), network.maxpool
        self.blocks = [
            (
                fused(block.conv1, block.bn1),
                fused(block.conv2, block.bn2),
                fused(block.conv3, block.bn3),
                block.downsample and fused(block.downsample[0], block.downsample[1], relu=False),
            )
            for block in (*network.layer1, *network.layer2, *network.layer3, *network.layer4)
        ]

    def __call__(self, x: Tensor) -> Tensor:
        x = self.pool(self.stem(x.contiguous(memory_format=torch.channels_last)))
        for first, second, third, shortcut in self.blocks:
            x = third(second(first(x)), onto=shortcut(x) if shortcut else x)
        return x.mean((2, 3))
