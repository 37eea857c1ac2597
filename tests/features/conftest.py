import numpy as np
import pytest
import torch
from torchvision.models import resnet50

from raycl.data import catalog, official


@pytest.fixture(scope="session")
def network():
    """A real ResNet50 with random weights and statistics."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        module = resnet50()
        with torch.no_grad():
            for _ in range(3):
                module(torch.randn(8, 3, 32, 32))
    return module.eval()


@pytest.fixture(scope="session")
def weights(network, tmp_path_factory):
    file = tmp_path_factory.mktemp("weights") / "random resnet.pth"
    torch.save(network.state_dict(), file)
    return file


@pytest.fixture
def base(weights, tmp_path, monkeypatch):
    """A sweep's base on three shards of images, and an empty cache."""
    digits = catalog.load(official.OFFICIAL["digits"])
    np.savez(
        "images.npz",
        x_train=digits.x_train[:400],
        y_train=digits.y_train[:400],
        x_test=digits.x_test[:100],
        y_test=digits.y_test[:100],
    )
    monkeypatch.setenv("RAYCL_HOME", str(tmp_path / "home"))
    return {
        "stream": "split",
        "dataset": str(tmp_path / "images.npz"),
        "features": "resnet50",
        "weights": str(weights),
        "resize": 32,
    }
