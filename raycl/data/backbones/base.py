"""What a backbone is, and what planning knows of one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from raycl.component import Component, Registry
from raycl.data import hub
from raycl.data.scale import IMAGENET_MEAN, IMAGENET_STD
from raycl.errors import InputError
from raycl.hashing import digest
from raycl.revisions.built_in import revised

if TYPE_CHECKING:
    import numpy as np
    from PIL.Image import Image
    from torch import Tensor, nn

REVISION = 1  # of the preprocessing


@dataclass(frozen=True, kw_only=True)
class Features:
    """A backbone with its weights and its input size."""

    network: str
    weights: str  # what stands for their contents
    size: int
    width: int  # features an image
    own_size: int  # the size that it takes unless told otherwise
    details: str = ""  # all else that decides the features
    # As in the combined replay paper: they are made from the stored pixels, and scaled for every method.
    as_in_paper: bool = False
    hub_file: hub.HubFile | None = field(default=None, compare=False)
    file_sha256: str = field(default="", compare=False)
    # The rest is filled in on each machine that reads the sweep.
    revision: int | str = 0
    file: str | None = field(default=None, compare=False)
    backbone: Backbone | None = field(default=None, compare=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        """A plug-in's class can be unpickled only with its code, so it goes apart to those who extract."""
        return vars(self) | {"backbone": None}

    @property
    def recipe(self) -> dict[str, str | int]:
        details = {"details": self.details} if self.details else {}
        weights = {"network": self.network, "weights": self.weights}
        return {**weights, "resize": self.size, "revision": self.revision, **details}

    def weights_file(self) -> Path | None:
        """The user's file, or else the hub's, downloaded if need be. A plug-in may have neither."""
        if not self.file:
            return hub.fetched(self.hub_file) if self.hub_file else None
        if hub.sha256(Path(self.file)) != self.file_sha256:  # its features would take the old one's key
            raise InputError(f"weights: {self.file} has changed since the sweep was read. Run it again")
        return Path(self.file)

    def read_weights(self) -> bytes | None:
        file = self.weights_file()
        return file.read_bytes() if file else None


class Backbone(Component):
    """A frozen network whose outputs a run trains on in place of pixels."""

    size: ClassVar[int] = 224  # the side of its inputs, unless `resize` says otherwise
    mean: ClassVar[tuple[float, ...]] = IMAGENET_MEAN
    std: ClassVar[tuple[float, ...]] = IMAGENET_STD

    def build(self, weights: dict[str, Tensor] | None, size: int) -> nn.Module:
        """From (n, 3, size, size) images to (n, width) features. `weights` is the sweep's file, if any."""
        raise NotImplementedError("a backbone needs build(self, weights, size)")

    def preprocess(self, size: int) -> Callable[[Image], Tensor]:
        """From an RGB image to an input: by default the square at its centre, resized and normalised."""
        from torchvision import transforms

        resize = transforms.Resize(size, transforms.InterpolationMode.BICUBIC)
        rest = transforms.CenterCrop(size), transforms.ToTensor(), transforms.Normalize(self.mean, self.std)
        return transforms.Compose([resize, *rest])

    def describe(self, file: Path | None, size: int | None) -> Features:
        """`build` may get weights from anywhere, so only the network that it gives can pin them."""
        from raycl.data.backbones import frozen

        size, sha256 = size or self.size, hub.sha256(file) if file else ""
        network = frozen.built(self, file.read_bytes() if file else None, size)
        return Features(
            network=self.name,
            weights=frozen.weights_id(network),
            size=size,
            width=frozen.width(self.name, network, frozen.preprocessing(self, size), size),
            own_size=self.size,
            details=digest(sha256),
            file_sha256=sha256,
        )

    def extractor(
        self, features: Features, weights: bytes | None, device: str
    ) -> Callable[[Any], np.ndarray]:
        """From a shard of images to their features."""
        from raycl.data.backbones import frozen

        network = frozen.built(self, weights, features.size)
        if frozen.weights_id(network) != features.weights:
            raise InputError(
                f"features: {self.name} now builds other weights than when the sweep was read. "
                "Load them all from the file that `weights` names"
            )
        return frozen.Extractor(features, network, frozen.preprocessing(self, features.size), device)

    def code_revision(self) -> int | str:
        """Unlike a part's revision, an edit to the engine leaves it alone, and so keeps the features."""
        if not self.is_built_in():
            return digest([self.revision, revised(REVISION, frozenset({__name__}))])
        return revised(REVISION, frozenset({type(self).__module__}))


backbone: Registry[Backbone] = Registry("backbone", Backbone)
