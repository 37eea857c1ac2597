import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import cli, specs
from torchvision.models import resnet18, resnet101
from torchvision.transforms.v2 import functional as transforms

import raycl
from raycl.data import Arrays, features, fused
from raycl.data.resnet50 import MEAN, STD, Extractor
from raycl.errors import InputError


class Counted:
    """Stands where the network would: each feature is the image's mean."""

    def __init__(self):
        self.numbers = []

    def __call__(self, weights, shards):
        for number, images in shards:
            self.numbers.append(number)
            yield number, np.repeat(images.mean((1, 2, 3), np.float32)[:, None], 2048, 1)


def source(base, **changes):
    return specs(**base | {"method": "ncm"} | changes)[0].cell.source


@pytest.mark.parametrize("channels", [1, 3])
def test_features_are_torchvisions(network, weights, channels):
    images = np.random.default_rng(0).integers(256, size=(3, 20, 30, channels), dtype=np.uint8)
    x = transforms.resize(torch.tensor(images).movedim(-1, 1).expand(-1, 3, -1, -1) / 255, [48, 48])
    pooled = []
    with torch.no_grad(), network.fc.register_forward_pre_hook(lambda _, inputs: pooled.append(inputs[0])):
        network(transforms.normalize(x, MEAN, STD))
    for file in (weights.read_bytes(), safetensors.torch.save(network.state_dict())):
        np.testing.assert_allclose(Extractor(file, 48)(images), pooled[0], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("kind", ["resnet18", "resnet101", "cut short", "text", "absent"])
def test_other_weights_are_refused_before_anything_starts(base, weights, kind):
    if kind.startswith("resnet"):
        with torch.device("meta"):
            state = {"resnet18": resnet18, "resnet101": resnet101}[kind]().state_dict()
        torch.save({key: torch.zeros(()).expand(tensor.shape) for key, tensor in state.items()}, "w.pth")
    elif kind != "absent":
        Path("w.pth").write_bytes(b"hello, world" if kind == "text" else weights.read_bytes()[:5000])
    cause = {"absent": "No such file"}.get(
        kind, "not ResNet50's" if kind.startswith("resnet") else "cut short"
    )
    with pytest.raises(InputError, match=f"weights: .*{cause}"):
        raycl.run({"base": base | {"weights": "w.pth", "method": "ncm"}}, address="none")
    assert not Path("raycl-results").exists()


def test_the_key_is_data_weights_and_preprocessing(base, weights):
    Path("copy.pth").write_bytes(weights.read_bytes())
    Path("other.pth").write_bytes(b"other")
    assert specs(**base, method="ncm")[0].id == specs(**base | {"weights": "copy.pth"}, method="ncm")[0].id
    changes = [{}, {"weights": "other.pth"}, {"weights": None}, {"resize": 64}, {"dataset": "digits"}]
    assert len({source(base, **change).shards[0].folder for change in changes}) == len(changes)
    assert source(base, score_on="validation").shards == source(base).shards


def test_scaling_is_fitted_on_training_rows_alone():
    train, test = np.float32([[1, 5, 0], [3, 5, 4]]), np.float32([[2, 9, 8], [0, 5, 1]])
    scaled = features.scaled(Arrays(train, None, test, None))
    assert scaled.x_train.tolist() == [[0, 0, 0], [1, 0, 1]]
    assert scaled.x_test.tolist() == [[0.5, 0, 1], [0, 0, 0.25]]


@pytest.mark.parametrize("damage", ["cut short", "a flipped byte", "another shard", "gone"])
def test_a_damaged_shard_is_never_used_and_alone_rebuilt(base, damage):
    [shards], extract = source(base).shards, Counted()
    shards.fill(extract)
    whole, file = shards.load(), shards.folder / "1.npz"
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(
        {"cut short": data[:-9], "another shard": (shards.folder / "0.npz").read_bytes()}.get(damage, data)
    )
    if damage == "gone":
        file.unlink()
    with pytest.raises(InputError, match="gone or damaged"):
        shards.load()
    shards.fill(extract)
    assert extract.numbers == [0, 1, 2, 1]
    assert np.array_equal(shards.load().x_train, whole.x_train)


def test_a_full_disk_keeps_finished_shards(base, monkeypatch):
    [shards], extract, save = source(base).shards, Counted(), np.savez

    def filling(file, **arrays):
        if shards.written():
            with io.FileIO("/dev/full", "w") as full:
                full.write(b"x")
        save(file, **arrays)

    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left"):
        patch.setattr(np, "savez", filling)
        shards.fill(extract)
    assert sorted(file.name for file in shards.folder.iterdir() if file.suffix in (".npz", ".part")) == [
        "0.npz"
    ]
    shards.fill(extract)
    assert extract.numbers == [0, 1, 1, 2]


def test_two_that_ask_at_once_compute_once(base):
    [shards], extract = source(base).shards, Counted()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(shards.fill, [extract, extract]))
    assert extract.numbers == [0, 1, 2]


def test_prepare_fills_the_cache_that_list_shows_and_a_sweep_uses(base, weights):
    prepared = cli("data", "prepare", "images.npz", "--weights", weights, "--resize", 32, "--address", "none")
    assert prepared.returncode == 0, prepared.stderr
    assert "resnet50 features of 500 images at 32 pixels" in (listed := cli("data", "list").stdout)
    assert "4.1 MB" in listed
    files = {file: file.stat().st_mtime_ns for file in source(base).shards[0].folder.glob("*.npz")}
    [row] = raycl.run({"base": base | {"method": "ridge"}}, address="none").to_pylist()
    assert row["accuracy"] > 0.5
    assert files == {file: file.stat().st_mtime_ns for file in files}


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("_reorder_convolution_weight", "gone"),
        ("_convolution_pointwise_", "gone"),
        ("_convolution_pointwise", "other arguments"),
        ("_convolution_pointwise", "other results"),
    ],
)
def test_a_torch_whose_private_operators_differ_takes_the_plain_path(weights, monkeypatch, name, change):
    images = np.random.default_rng(0).integers(256, size=(2, 16, 16, 3), dtype=np.uint8)
    usual, real = Extractor(weights.read_bytes(), 32)(images), torch.ops.mkldnn
    assert fused.onednn_works() == torch.backends.mkldnn.is_available()
    names = {"_reorder_convolution_weight", "_convolution_pointwise", "_convolution_pointwise_"} - {name}
    operators = {other: getattr(real, other) for other in names}
    if change == "other arguments":
        operators[name] = torch.ops.aten.relu
    elif change == "other results":
        operators[name] = SimpleNamespace(default=lambda *inputs: getattr(real, name).default(*inputs) + 1)
    monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace(**operators))
    monkeypatch.setattr(fused, "onednn_works", fused.onednn_works.__wrapped__)
    assert not fused.onednn_works()
    np.testing.assert_allclose(Extractor(weights.read_bytes(), 32)(images), usual, rtol=1e-3, atol=1e-3)


def test_weights_that_change_after_the_sweep_is_read_fill_no_cache(base):
    Path("w.pth").write_bytes(b"first")
    [shards] = source(base, weights="w.pth").shards
    Path("w.pth").write_bytes(b"second")
    with pytest.raises(InputError, match="has changed"):
        shards.fill(Counted())
    assert not shards.written()
