import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from PIL import Image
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


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """The settings for timm's smallest convolutional model and ViT, with random weights in a file."""
    folder, found = tmp_path_factory.mktemp("models"), {}
    for kind, name in {"conv": "test_resnet.r160_in1k", "vit": "test_vit.r160_in1k"}.items():
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.manual_seed(0)
            model = timm.create_model(name)
            for weight in model.parameters():  # or layers that start at zero would hide their inputs
                weight += 0.05 * torch.randn_like(weight)
        safetensors.torch.save_file(model.state_dict(), folder / f"{kind}.safetensors")
        found[kind] = {"features": f"timm/{name}", "weights": str(folder / f"{kind}.safetensors")}
    return found


@pytest.fixture
def photos(tmp_path, monkeypatch):
    """A sweep's base on JPEGs of many sizes, some grey, in class folders. The cache is empty."""
    rng = np.random.default_rng(0)
    for row in range(24):
        small = rng.integers(128, size=(12, 12, 3)) + 100 * np.eye(4, 3, dtype=int)[row % 4]
        image = Image.fromarray(small.astype(np.uint8)).resize((230 + 7 * row, 330 - 4 * row))
        file = tmp_path / "photos" / ("train" if row < 16 else "test") / "abcd"[row % 4] / f"{row}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        image.convert("RGB" if row % 4 < 3 else "L").save(file)
    monkeypatch.setenv("RAYCL_HOME", str(tmp_path / "home"))
    return {"stream": "split", "dataset": str(tmp_path / "photos")}
