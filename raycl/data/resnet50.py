"""The 2,048 pooled values of ResNet50."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torchvision.models import resnet50

from raycl.data.fused import Trunk
from raycl.data.limits import images_a_pass
from raycl.data.scale import IMAGENET_MEAN as MEAN
from raycl.data.scale import IMAGENET_STD as STD
from raycl.data.weights import state_dict
from raycl.errors import InputError


class Extractor:
    def __init__(self, weights: bytes, size: int, device: str = "cpu") -> None:
        self.size, self.device = size, device
        self.network = Trunk(_loaded(weights), device)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """(n, 2048) features of (n, height, width, 1 or 3) pixels."""
        pixels = torch.tensor(images, device=self.device).movedim(-1, 1).expand(-1, 3, -1, -1)
        mean, std = (torch.tensor(values, device=self.device)[:, None, None] for values in (MEAN, STD))
        features = []
        with (
            torch.inference_mode(),
            torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
        ):
            for chunk in pixels.split(images_a_pass(self.size, self.device)):
                x = (chunk / 255 if images.dtype == np.uint8 else chunk) - mean
                x = F.interpolate(x / std, (self.size, self.size), mode="bilinear", antialias=True)
                features.append(self.network(x))
        return torch.cat(features).cpu().numpy()


def _loaded(weights: bytes) -> nn.Module:
    found = state_dict(weights)
    with torch.device("meta"):
        network = resnet50()
    network.fc = nn.Identity()
    wanted = {key: tensor.shape for key, tensor in network.state_dict().items() if tensor.is_floating_point()}
    if wrong := [key for key, shape in wanted.items() if getattr(found.get(key), "shape", None) != shape]:
        raise InputError(f"weights: they are not ResNet50's: {wrong[0]} is missing or has another shape")
    if extra := [key for key in found if str(key).startswith("layer") and key not in network.state_dict()]:
        raise InputError(f"weights: they are not ResNet50's, which has no {extra[0]}")
    network.load_state_dict({key: found[key].float() for key in wanted}, strict=False, assign=True)
    return network.eval().requires_grad_(False)
