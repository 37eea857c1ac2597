"""Features by raycl, and by timm alone."""

from pathlib import Path

import numpy as np
import timm
import torch
from helpers import specs
from PIL import Image

from raycl.orchestration import Runner
from raycl.store import Store


def cell(**settings):
    return specs(**{"method": "ncm"} | settings)[0].cell


def extracted(address="none", **settings):
    source = cell(**settings).source
    with Runner(Store(), address, "cpu", show_progress=False) as runner:
        runner.prepare(source)
    return source.load()


def by_timm(images, features, weights, resize=None, **_):
    """As timm's own documentation has it."""
    name = features.removeprefix("timm/")
    options = {"img_size": resize} if resize and "vit" in name else {}
    model = timm.create_model(name, True, pretrained_cfg_overlay={"file": weights}, num_classes=0, **options)
    transform = timm.data.create_transform(**timm.data.resolve_data_config({"img_size": resize}, model=model))
    with torch.no_grad():
        return model.eval()(torch.stack([transform(image.convert("RGB")) for image in images])).numpy()


def assert_timms_own(arrays, settings):
    """Each file of each split of some class folders has a row with its label and timm's features."""
    for split, x, y in (("train", *arrays[:2]), ("test", *arrays[2:])):
        files = sorted(Path(settings["dataset"], split).glob("*/*"))
        gaps = np.abs(by_timm(map(Image.open, files), **settings)[:, None] - x).max(2)
        assert sorted(gaps.argmin(1)) == list(range(len(x)))
        assert gaps.min(1).max() < 1e-3 < np.sort(gaps, 1)[:, 1].min()
        assert ["abcd"[label] for label in y[gaps.argmin(1)]] == [file.parent.name for file in files]
