"""The backbone of the combined replay paper."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from raycl.data import hub
from raycl.data.backbones.base import Backbone, Features, backbone

IMAGENET = "imagenet"
# How the SHA-256 starts for files that hold the original weights: the hub's, and torchvision's.
IMAGENET_FILES = hub.RESNET50.sha256, "0676ba61"


@backbone("resnet50")
class ResNet50(Backbone):
    """The 2,048 pooled values of ResNet50, scaled to [0, 1]. Any model of timm's is timm/NAME."""

    def describe(self, file: Path | None, size: int | None) -> Features:
        sha256 = hub.sha256(file) if file else hub.RESNET50.sha256
        return Features(
            network=self.name,
            weights=IMAGENET if sha256.startswith(IMAGENET_FILES) else sha256[:20],
            size=size or self.size,
            width=2048,
            own_size=self.size,
            as_in_paper=True,
            hub_file=hub.RESNET50,
            file_sha256=sha256,
        )

    def extractor(
        self, features: Features, weights: bytes | None, device: str
    ) -> Callable[[Any], np.ndarray]:
        from raycl.data.resnet50 import Extractor

        assert weights is not None
        return Extractor(weights, features.size, device)
