"""Any model of timm's, without its classifier.

What planning needs to know of one takes torch and a download to find out, so it is written down once:

timm_models.json                the models that need neither, even the first time
RAYCL_HOME/backbones/KEY.json   any other
"""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from raycl.data import hub
from raycl.data.backbones.base import Backbone, Features
from raycl.files import atomic, home
from raycl.hashing import digest

PREFIX = "timm/"
KNOWN: dict[str, Any] = json.loads(Path(__file__).with_suffix(".json").read_bytes())


class Timm(Backbone):
    model: str

    def describe(self, file: Path | None, size: int | None) -> Features:
        own = _remembered(self.model, lambda timm: timm.card(self.model, None))
        name, card = own["model"], own
        if size and size != own["size"]:
            card = _remembered(f"{name} at {size}", lambda timm: timm.card(name, size))
        hub_file = None if file else hub.HubFile(*_remembered(f"{name} weights", lambda timm: timm.pin(name)))
        sha256 = hub_file.sha256 if hub_file else hub.sha256(Path(str(file)))
        return Features(
            network=PREFIX + name,
            weights=sha256[:20],
            size=card["size"],
            width=card["width"],
            own_size=own["size"],
            details=json.dumps(card["preprocessing"], sort_keys=True),
            hub_file=hub_file,
            file_sha256=sha256,
        )

    def extractor(
        self, features: Features, weights: bytes | None, device: str
    ) -> Callable[[Any], np.ndarray]:
        from raycl.data.backbones import frozen, timm_library

        assert weights is not None
        resized = None if features.size == features.own_size else features.size
        network = timm_library.loaded(features.network.removeprefix(PREFIX), resized, weights)
        return frozen.Extractor(
            features, network, timm_library.transform(json.loads(features.details)), device
        )


def _remembered(key: str, find: Callable[[Any], Any]) -> Any:
    if key in KNOWN:
        return KNOWN[key]
    file = home() / "backbones" / f"{digest(key)}.json"
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        return json.loads(file.read_bytes())[key]
    from raycl.data.backbones import timm_library

    text = json.dumps({key: find(timm_library)})
    with contextlib.suppress(OSError), atomic(file) as opened:  # a report can do without writing
        opened.write(text.encode())
    return json.loads(text)[key]
