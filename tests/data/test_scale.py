"""What networks see of the numbers in a file."""

from pathlib import Path

import numpy as np
import pytest
from command import refusal
from samples import describe, digest_of, encoded, png16, put, sample, save_folders

import raycl
from raycl.data import Source, catalog, scale
from raycl.data.arrays import Raw, canonical

DATA = sample((6, 5, 3))
Y = np.arange(4) % 2


def seen(train, test):
    """The distinct inputs of each split, as the engine takes them."""
    arrays, _ = canonical(Raw(np.resize(train, (4, 3)), Y, np.resize(test, (4, 3)), Y))
    return [np.unique(x / (255 if x.dtype == np.uint8 else 1)).tolist() for x in arrays[::2]]


@pytest.mark.parametrize(
    ("train", "test", "expected"),
    [
        ([0, 1], [1], [[0, 1], [1]]),
        ([0, 4, 16], [8, 20], [[0, 0.25, 1], [0.5, 1.25]]),
        ([0, 51, 204], [255], [[0, 0.2, 0.8], [1]]),
        ([0, 250, 1000], [500], [[0, 0.25, 1], [0.5]]),
        ([29_000, 30_000, 31_000], [29_500], [[0, 0.5, 1], [0.25]]),
        ([-1, 1], [1], [[-1, 1], [1]]),
        ([-128, 0, 64], [32], [[-1, 0, 0.5], [0.25]]),
        ([0, 1, 10**9], [2], [[0, 1e-9, 1], [2e-9]]),
        ([7], [7], [[0], [0]]),
        ([0.5, 300], [2], [[0.5, 300], [2]]),
    ],
)
def test_the_rule_for_whole_numbers(train, test, expected):
    assert seen(train, test) == [pytest.approx(values) for values in expected]


@pytest.mark.parametrize("most", [1, 3, 16, 100, 200, 1000])
def test_the_same_numbers_have_one_id_in_every_dtype(most):
    x = np.random.default_rng(0).integers(most + 1, size=(12, 4, 4))
    x[0] = 0
    copies = [x.astype(kind) for kind in ("?", "u1", "i1", ">u2", "i4", "u8", "f2", "f4", "f8")]
    copies = [copy for copy in copies if np.array_equal(copy, x)] + [np.where(x == 0, -0.0, x)]
    ids = {digest_of(Raw(copy, DATA.y_train)) for copy in copies}
    assert ids == {digest_of(Raw(x / (255 if most == 200 else x.max()), DATA.y_train))}


def deep(change, channels=3):
    return Raw(*(change(a[..., :channels].astype(np.uint16)) if a.ndim > 1 else a for a in DATA))


def saved(data, encode=png16):
    save_folders("d/train", *data[:2], encode=encode)
    save_folders("d/test", *data[2:], encode=encode)
    return describe("d")


@pytest.mark.parametrize(
    ("channels", "encode"),
    [(1, png16), (3, png16), (1, lambda x: encoded(x[..., 0], "tiff"))],
    ids=["grey", "colour", "tiff"],
)
@pytest.mark.parametrize(("factor", "offset"), [(1, 0), (4, 0), (16, 0), (8, 32_000), (257, 0)])
def test_sixteen_bit_images_are_their_eight_bit_copies(channels, encode, factor, offset):
    data = deep(lambda x: x * factor + offset, channels)
    assert saved(data, encode).id == digest_of(data) == digest_of(deep(lambda x: x, channels))


def test_ten_bit_images_lose_no_level():
    data = deep(lambda x: x * 4 + x[::-1] % 4)
    assert saved(data).id == digest_of(data)
    assert len(np.unique(catalog.load(describe("d")).x_train)) == len(np.unique(data.x_train)) > 256


def test_ten_bit_images_are_resized_and_mixed_with_others_as_eight_bit_ones_are():
    def mean_image():
        return catalog.load(describe("d@4")).x_train.mean(0)

    saved(DATA, encoded)
    expected = mean_image() / 255
    saved(deep(lambda x: x * 4))
    put("d/train/a/0.png", encoded(DATA.x_train[0]))
    assert np.abs(mean_image() - expected).max() < 0.01


def test_sixteen_bits_that_pillow_cannot_give_are_refused_if_they_matter():
    save_folders("d", *deep(lambda x: x * 4, channels=2)[:2], encode=png16)
    assert "drops the low 8 of its 16 bits" in refusal("data import mine d")


def test_dark_eight_bit_files_stay_dark():
    dark = DATA._replace(x_train=DATA.x_train // 16, x_test=DATA.x_test // 16)
    assert catalog.load(saved(dark, encoded)).x_train.max() == 15


def test_splits_on_different_scales_are_refused():
    np.savez("d.npz", **DATA._replace(x_train=DATA.x_train / 255)._asdict())
    assert "training rows reach 1, and its test rows 255" in refusal("data import mine d.npz")


def test_small_whole_numbers_beside_their_scaled_copy_are_refused():
    np.savez("d.npz", **DATA._replace(x_train=DATA.x_train % 17, x_test=DATA.x_test % 17 / 16)._asdict())
    assert "training rows reach 16, and its test rows 1" in refusal("data import mine d.npz")


def test_the_test_rows_do_not_decide_the_scale():
    np.savez("d.npz", **DATA._replace(x_test=DATA.x_test + 0.5)._asdict())
    found = catalog.load(describe("d.npz"))
    assert found.x_train.max() == 1
    assert found.x_test.mean() == pytest.approx((DATA.x_test.mean() + 0.5) / 255)


def test_scaled_numbers_join_pixels():
    np.savez("a.npz", **DATA._asdict())
    np.savez("b.npz", **deep(lambda x: x % 17)._asdict())
    x = Source((describe("a.npz"), describe("b.npz"))).load().x_train
    assert x.dtype == np.float32 and x[:12].max() == x[12:].max() == 1


def test_the_limit_counts_what_scaling_adds(monkeypatch):
    monkeypatch.setattr(scale, "MAX_BYTES", 2 * DATA.x_train.size)
    np.savez("d.npz", x_train=DATA.x_train % 17, y_train=DATA.y_train)
    assert "as float32, its inputs would take" in refusal("data import mine d.npz")


def test_small_whole_numbers_learn_as_pixels_do():
    digits = catalog.load(describe("digits"))
    small = {key: np.rint(a / 255 * 16) if a.ndim > 1 else a for key, a in digits._asdict().items()}
    np.savez("small.npz", **small)
    Path("s.yaml").write_text("base: {stream: split, dataset: [digits, small.npz], method: er, epochs: 3}")
    pixels, numbers = raycl.run("s.yaml", store="store", address="none", progress=False)[
        "accuracy"
    ].to_pylist()
    assert pixels > 0.7 and numbers == pytest.approx(pixels, abs=0.05)
