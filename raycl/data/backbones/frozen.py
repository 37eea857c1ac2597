"""Running any backbone's network. Whatever goes wrong in it is the user's to fix, and is said in a line."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from raycl.data.limits import images_a_pass
from raycl.data.weights import state_dict
from raycl.errors import InputError

if TYPE_CHECKING:
    from raycl.data.backbones.base import Backbone, Features

Preprocess = Callable[[Image.Image], Tensor]


class Extractor:
    def __init__(self, features: "Features", network: nn.Module, preprocess: Preprocess, device: str) -> None:
        self.features, self.preprocess, self.device = features, preprocess, device
        self.network = network.to(device)

    def __call__(self, images: Iterable[np.ndarray]) -> np.ndarray:
        """(n, width) features of (height, width, 1 or 3) images, which may differ in size."""
        name, size, found = self.features.network, self.features.size, []
        inputs = (self.preprocess(_rgb(image)) for image in images)
        with blamed(f"features: {name} failed"), torch.inference_mode():
            for some in itertools.batched(inputs, images_a_pass(size, self.device)):
                found.append(self.network(torch.stack(some).to(self.device)).float().cpu().numpy().copy())
        values = np.concatenate(found)
        if not np.isfinite(values).all():
            raise InputError(f"features: {name} gives NaN or infinity. Check its weights")
        return values


@contextmanager
def blamed(what: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        raise InputError(f"{what} ({cause})") from None


@contextmanager
def seeded() -> Iterator[None]:
    """What a network draws as it is built is the same each time, and leaves the caller's generator alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        yield


def built(backbone: "Backbone", weights: bytes | None, size: int) -> nn.Module:
    with blamed(f"features: {backbone.name} cannot be built for {size} pixels"), seeded():
        return backbone.build(None if weights is None else state_dict(weights), size).float().eval()


def preprocessing(backbone: "Backbone", size: int) -> Preprocess:
    with blamed(f"features: the preprocess of {backbone.name} failed"):
        return backbone.preprocess(size)


def width(name: str, network: nn.Module, preprocess: Preprocess, size: int) -> int:
    """By trying it on two images."""
    with blamed(f"features: {name} cannot take images of {size} pixels"), torch.inference_mode():
        outputs = network(torch.stack([preprocess(Image.new("RGB", (size, size), "grey"))] * 2))
    shape = tuple(outputs.shape) if isinstance(outputs, Tensor) else ()
    if len(shape) != 2 or shape[0] != 2 or not shape[1]:
        given = f"shape {shape}" if shape else f"a {type(outputs).__name__}"
        raise InputError(f"features: {name} should give a row of numbers an image, but gives {given} for 2")
    return shape[1]


def weights_id(network: nn.Module) -> str:
    found = hashlib.sha256()
    for key, tensor in itertools.chain(network.named_parameters(), network.named_buffers()):
        found.update(repr((key, tensor.dtype, tuple(tensor.shape))).encode())
        found.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return found.hexdigest()[:20]


def _rgb(image: np.ndarray) -> Image.Image:
    if image.dtype != np.uint8:
        image = np.rint(image.clip(0, 1) * 255).astype(np.uint8)
    return Image.fromarray(image[..., 0] if image.shape[2] == 1 else image).convert("RGB")
