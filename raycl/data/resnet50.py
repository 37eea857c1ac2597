"""The 2,048 pooled values of ResNet50."""

import io
import pickle
from collections.abc import Iterable, Iterator

import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import nn
from torchvision.models import resnet50

from raycl.data.features import Shard
from raycl.data.fused import Trunk
from raycl.errors import InputError

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
PIXELS_A_PASS = {"cpu": 4 * 224**2, "cuda": 100 * 224**2}  # on a CPU, activations should stay in the cache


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
            for chunk in pixels.split(max(1, PIXELS_A_PASS[self.device] // self.size**2)):
                x = (chunk / 255 if images.dtype == np.uint8 else chunk) - mean
                x = F.interpolate(x / std, (self.size, self.size), mode="bilinear", antialias=True)
                features.append(self.network(x))
        return torch.cat(features).cpu().numpy()

    def each(self, shards: Iterable[Shard]) -> Iterator[Shard]:
        return ((number, self(images)) for number, images in shards)


def _loaded(weights: bytes) -> nn.Module:
    """From safetensors, which start with a length and then JSON, or from a file that torch.save wrote."""
    try:
        if weights[8:9] == b"{":
            state = safetensors.torch.load(weights)
        else:
            state = torch.load(io.BytesIO(weights), map_location="cpu", weights_only=True)
    except (
        safetensors.SafetensorError,
        pickle.UnpicklingError,
        RuntimeError,
        EOFError,
        LookupError,
        ValueError,
    ):
        raise InputError(
            "weights: the file is cut short, or is neither safetensors nor a torch state dict"
        ) from None
    with torch.device("meta"):
        network = resnet50()
    network.fc = nn.Identity()
    wanted = {key: tensor.shape for key, tensor in network.state_dict().items() if tensor.is_floating_point()}
    found = state if isinstance(state, dict) else {}
    if wrong := [key for key, shape in wanted.items() if getattr(found.get(key), "shape", None) != shape]:
        raise InputError(f"weights: they are not ResNet50's: {wrong[0]} is missing or has another shape")
    if extra := [key for key in found if str(key).startswith("layer") and key not in network.state_dict()]:
        raise InputError(f"weights: they are not ResNet50's, which has no {extra[0]}")
    network.load_state_dict({key: found[key].float() for key in wanted}, strict=False, assign=True)
    return network.eval().requires_grad_(False)
