"""Own data as an .npz, and the canonical form that all data takes."""

from pathlib import Path

import numpy as np
import pytest
from command import raycl, refusal
from helpers import specs
from hypothesis import given
from hypothesis import strategies as st
from samples import describe, digest_of, sample

from raycl.data import catalog, npz
from raycl.data.arrays import Raw, canonical

DATA = sample((6, 5, 3))
FLOATS = np.random.RandomState(0).normal(size=(12, 4))


def save(**changes):
    np.savez(
        "d.npz", **{key: array for key, array in (DATA._asdict() | changes).items() if array is not None}
    )
    return "d.npz"


def both(function, of="x"):
    return {f"{of}_{split}": function(getattr(DATA, f"{of}_{split}")) for split in ("train", "test")}


def test_digests_are_those_of_the_stores_that_users_have():
    assert [digest_of(raw) for raw in (DATA, Raw(*DATA[:2]), Raw(FLOATS, DATA.y_train))] == [
        "56690cb4adc4e13a3224",
        "c2dc01ac8a9ab9156769",
        "38fef4a470c30550e838",
    ]


SAME = {
    "channels first": both(lambda x: x.transpose(0, 3, 1, 2)),
    "fortran order": both(np.asfortranarray),
    "int64 pixels": both(lambda x: x.astype(">i8")),
    "float pixels": both(lambda x: x.astype(np.float32)),
    "divided by 255": both(lambda x: x / 255),
    "words": both(lambda y: np.array(["50%", "=1+1", "é"])[y], "y"),
    "bytes": both(lambda y: np.array([b"a", b"b", b"c"])[y], "y"),
    "gaps": both(lambda y: np.array([-1, 7, 1000])[y], "y"),
    "float labels": both(lambda y: y + 1.0, "y"),
    "a column": both(lambda y: y[:, None], "y"),
    "one-hot": both(lambda y: np.eye(3)[y], "y"),
    "capitals": {"x_test": None, "X_test": DATA.x_test},
    "other arrays": {"notes": np.array([{}])},
}


@pytest.mark.parametrize("changes", SAME.values(), ids=SAME)
def test_the_same_data_saved_another_way(changes):
    assert describe(save(**changes)).id == digest_of(DATA)


@given(st.permutations(range(12)), st.booleans())
def test_order_changes_neither_the_digest_nor_the_arrays(order, with_test):
    raw = DATA if with_test else Raw(*DATA[:2])
    arrays, info = canonical(raw._replace(x_train=raw.x_train[order], y_train=raw.y_train[order]))
    expected, expected_info = canonical(raw)
    assert info == expected_info and all(map(np.array_equal, arrays, expected))


def test_a_pixel_a_label_or_the_split_changes_the_digest():
    pixel, label = DATA.x_test.copy(), DATA.y_train.copy()
    pixel[0, 0, 0, 0] ^= 1
    label[0] = 1
    others = DATA._replace(x_test=pixel), DATA._replace(y_train=label), Raw(*DATA[2:], *DATA[:2])
    assert len(set(map(digest_of, (DATA, *others)))) == 4


def test_features_stay_as_they_are():
    arrays, info = canonical(Raw(FLOATS, DATA.y_train, FLOATS, DATA.y_train))
    assert not info.unit_range and arrays.x_train.dtype == np.float32
    rows = {(*x, y) for x, y in zip(arrays.x_train, arrays.y_train, strict=True)}
    assert rows == {(*x, y) for x, y in zip(FLOATS.astype(np.float32), DATA.y_train, strict=True)}


def test_a_missing_test_split_is_a_tenth_of_each_of_unequal_classes():
    y = np.repeat(["big", "middling", "small"], [100, 30, 2])
    np.savez("d.npz", x_train=np.arange(132.0)[:, None] + 0.5, y_train=y)
    assert "a tenth of each class" in raycl("data import mine d.npz").out
    arrays = catalog.load(describe("mine"))
    assert (np.bincount(arrays.y_train).tolist(), np.bincount(arrays.y_test).tolist()) == (
        [90, 27, 1],
        [10, 3, 1],
    )
    assert len({*arrays.x_train.ravel(), *arrays.x_test.ravel()}) == 132
    Path("s.yaml").write_text("base: {stream: split, dataset: d.npz, method: er, writer: ring, per_class: 5}")
    status, out, _ = raycl("run s.yaml --address none")
    assert status == 0 and "no test split" in out


def with_value(value):
    x = DATA.x_train / 1.0
    x[7, 1, 1, 1] = value
    return x


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"x_train": with_value(np.nan)},
            "x_train holds NaN, infinity or too large a number, first in row 7",
        ),
        ({"x_train": with_value(-np.inf).astype(np.float16)}, "first in row 7"),
        ({"x_train": with_value(1e300)}, "first in row 7"),
        ({"y_test": np.array([0, 1, np.nan, 0, 1, 2])}, "y_test holds NaN"),
        ({"y_train": DATA.y_train[:-1]}, "x_train has 12 rows, but y_train has 11 labels"),
        ({"y_train": DATA.y_train.astype(object)}, "y_train holds pickled objects"),
        ({"x_train": None}, "it has no x_train; it holds y_train, x_test, y_test"),
        ({"y_test": None}, "only one of x_test and y_test"),
        ({"x_test": DATA.x_test[:, :4]}, "shape (6, 5, 3), but test rows (4, 5, 3)"),
        ({"x_train": DATA.x_train.astype(str)}, "x_train should be rows of numbers"),
        ({"x_train": DATA.x_train[:0], "y_train": DATA.y_train[:0]}, "x_train should be rows of numbers"),
        ({"y_train": np.ones((12, 3))}, "one label a row"),
        (both(np.zeros_like, "y"), "at least two classes"),
        ({"y_test": DATA.y_test + 1}, "the test label 3 has no training rows"),
        ({"y_test": DATA.y_test % 2}, "the class 2 has no test rows"),
        ({"y_test": DATA.y_test.astype(str)}, "labels of one split are text"),
        ({"y_train": np.arange(12) / 7, "x_test": None, "y_test": None}, "the class 0.0 has only one row"),
    ],
)
def test_bad_arrays_are_refused_with_the_file_and_the_cause(changes, message):
    error = refusal(f"data import mine {save(**changes)}")
    assert "d.npz: " in error and message in error
    assert not catalog.imported()


def test_a_file_that_is_not_an_npz():
    whole = Path(save()).read_bytes()
    for contents in (b"", whole[:-100], whole[:300] + b"x" + whole[301:], b"\x80\x04K\x01."):
        Path("d.npz").write_bytes(contents)
        assert "cut short, damaged or not what its name says" in refusal("data import mine d.npz")


def test_arrays_past_the_limit_are_refused_unread(monkeypatch):
    monkeypatch.setattr(npz, "MAX_BYTES", 1000)
    assert "the limit is 4 GiB" in refusal(f"data import mine {save(y_train=DATA.y_train.astype(object))}")


def test_arrays_are_not_resized():
    assert "@8 resizes image files" in refusal(f"data import mine {save()}@8")


def test_very_small_numbers_are_not_taken_for_black_pixels():
    x = (np.abs(FLOATS) * 1e-7).astype(np.float32)
    np.savez("d.npz", x_train=x, y_train=np.arange(12) % 2, x_test=x[:2], y_test=[0, 1])
    assert sorted(catalog.load(describe("d.npz")).x_train.flat) == sorted(x.flat)


def test_a_cut_of_joined_test_sets_has_rows_of_both():
    [spec] = specs(stream="permuted", dataset="digits+digits", method="er", test_rows=100)
    arrays = spec.cell.source.load()
    task, *_ = spec.cell.stream.build(spec.cell.source, arrays, spec.seed)
    assert 30 < (arrays.y_test[task.test] >= 10).sum() < 70
