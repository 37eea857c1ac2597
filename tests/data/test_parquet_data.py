"""Own data as Parquet, in the layouts and types that Hugging Face data sets have."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from command import refusal
from samples import describe, digest_of, encoded, put, sample, save_folders, save_table, structs

from raycl.data.arrays import Raw
from raycl.data.parquet import values

DATA = sample((10, 12, 3))
UNSPLIT = Raw(*DATA[:2])
SPLITS = {"train": DATA[:2], "test": DATA[2:]}


def save_images(path, x, y):
    save_table(path, ["label"], image=structs(x), label=y)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("data/train-0000{}-of-00002-9f3a.parquet", "data/test-00000-of-00001-1c2d.parquet"),
        ("plain_text/train/000{}.parquet", "plain_text/test/0000.parquet"),
        ("mnist-train-{}.parquet", "mnist-validation.parquet"),
    ],
)
def test_layouts(train, test):
    save_images(f"d/{train.format(0)}", DATA.x_train[:7], DATA.y_train[:7])
    save_images(f"d/{train.format(1)}", DATA.x_train[7:], DATA.y_train[7:])
    save_images(f"d/{test}", *DATA[2:])
    save_images("d/extra-00000-of-00001.parquet", *DATA[2:])
    for stray in ("README.md", ".gitattributes", "assets/a.png", "docs/b.png", ".cache/train.parquet"):
        put(f"d/{stray}")
    assert describe("d").id == digest_of(DATA)


@pytest.mark.parametrize("path", ["all.parquet", "train-00000-of-00002.parquet", "test.parquet"])
def test_a_single_file_has_its_test_split_cut(path):
    save_images(path, *UNSPLIT[:2])
    assert describe(path).id == digest_of(UNSPLIT) and describe(path).test_cut


def test_a_single_file_with_a_column_of_splits():
    x, y = np.concatenate(DATA[::2]), np.concatenate(DATA[1::2])
    save_table("d.parquet", image=structs(x[::-1]), kind=y[::-1], split=["Test"] * 6 + ["train"] * 12)
    assert describe("d.parquet").id == digest_of(DATA)


@pytest.mark.parametrize(("marked", "withheld"), [(["label"], -1), ([], -1), ([], None)])
def test_a_test_split_without_labels_gives_way(marked, withheld):
    save_table("d/train.parquet", marked, image=structs(DATA.x_train), label=DATA.y_train)
    save_table("d/test.parquet", marked, image=structs(DATA.x_test // 2), label=[withheld] * 6)
    assert describe("d").id == digest_of(UNSPLIT) and describe("d").test_cut
    save_table("d/validation.parquet", marked, image=structs(DATA.x_test), label=DATA.y_test)
    assert describe("d").id == digest_of(DATA)


def test_minus_one_is_a_class_unless_the_column_is_a_class_label():
    save_table("signs.parquet", image=structs(DATA.x_train), label=DATA.y_train - 1)
    assert describe("signs.parquet").id == digest_of(UNSPLIT)
    save_images("some.parquet", np.concatenate(DATA[2::-2]), [-1] * 6 + DATA.y_train.tolist())
    assert describe("some.parquet").id == digest_of(UNSPLIT)


WORDS = np.array(["ant", "bee", "cat"])
COLUMNS = {
    "cifar100": lambda x, y: {"img": structs(x), "coarse_label": y // 2, "fine_label": y},
    "words": lambda x, y: {"id": range(len(y)), "image": structs(x), "Label": WORDS[y]},
    "categories": lambda x, y: {"photo": structs(x), "species": pa.array(WORDS[y]).dictionary_encode()},
    "marked": lambda x, y: {"image": structs(x), "id": range(len(y)), "kind": y, "class_labels": ["kind"]},
    "one-hot": lambda x, y: {"pixels": x.tolist(), "label": np.eye(3)[y].tolist(), "site": y % 2},
    "lists of one": lambda x, y: {"image": structs(x), "labels": WORDS[y, None].tolist(), "class": y % 2},
    "bytes": lambda x, y: {"image": structs(x), "label": WORDS[y].astype("S").tolist(), "site": y % 2},
    "a path beside features": lambda x, y: {"image": WORDS[y], "features": x.tolist(), "label": y},
    "binary": lambda x, y: {"png": list(map(encoded, x)), "label": y * 10},
    "lists": lambda x, y: {"pixels": x.tolist(), "label": y},
    "float lists": lambda x, y: {"pixel_values": (x.transpose(0, 3, 1, 2) / 255).tolist(), "labels": y},
    "tensors": lambda x, y: {"x": pa.FixedShapeTensorArray.from_numpy_ndarray(x), "y": y},
}


@pytest.mark.parametrize("columns", COLUMNS.values(), ids=COLUMNS)
def test_columns(columns):
    for split, (x, y) in SPLITS.items():
        save_table(f"d/{split}.parquet", **columns(x, y))
    assert describe("d").id == digest_of(DATA)


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float32()), pa.large_list(pa.float64()), pa.list_(pa.float32(), 4)]
)
def test_embeddings(kind):
    x = np.random.default_rng(0).normal(size=(12, 4)).astype(np.float32)
    save_table("d.parquet", embedding=pa.array(x.tolist(), kind), label=DATA.y_train)
    assert describe("d.parquet").id == digest_of(Raw(x, DATA.y_train))


def test_images_of_mixed_sizes_are_the_same_data_as_in_folders():
    x = [image[: 5 + row // 2] for row, image in enumerate(DATA.x_train)]
    save_images("d.parquet", x, DATA.y_train)
    save_folders("folders", x, DATA.y_train)
    assert describe("d.parquet") == describe("folders") and describe("folders").shape == (7, 7, 3)
    assert describe("d.parquet@4") == describe("folders@4")


IMAGE, Y = structs(DATA.x_train[:4]), [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"text": list("abcd"), "label": Y}, "its inputs need a column of images or lists of numbers"),
        ({"left": IMAGE, "right": IMAGE, "label": Y}, "its inputs could be in left or right. Name it image"),
        ({"image": IMAGE}, "its labels need a column"),
        ({"image": IMAGE, "labels": [[1, 1]] * 4}, "not one number, word or one-hot list a row"),
        ({"image": IMAGE, "label": [[0], [0, 1]] * 2, "site": Y}, "the lists in label of d.parquet differ"),
        ({"image": IMAGE, "label": [[0.9, 0.1]] * 4, "site": Y}, "label of d.parquet holds list"),
        ({"image": IMAGE, "label": [{"id": y} for y in Y], "class": Y}, "label of d.parquet holds struct"),
        ({"image": IMAGE, "label": [None] * 4, "site": Y}, "no label"),
        ({"image": IMAGE, "tags": np.eye(2)[Y].tolist(), "site": Y}, "its labels could be in tags or site"),
        ({"image": IMAGE, "label": Y, "Label": Y[::-1]}, "its labels could be in label or Label"),
        ({"image": list("abcd"), "box": [[1, 2]] * 4, "label": Y}, "its column image holds string"),
        ({"image": IMAGE, "label": Y, "split": [0, 0, 1, 1]}, "none of its values of split (0, 1)"),
        ({"image": IMAGE, "age": Y, "sex": Y}, "its labels could be in age or sex. Name it label"),
        ({"image": IMAGE, "label": [0, 1, None, 1]}, "row 2 of d.parquet has no label"),
        ({"image": IMAGE, "label": [-1] * 4, "class_labels": ["label"]}, "no training row has a label"),
        (
            {"image": [*IMAGE[:3], {"bytes": b"?"}], "label": Y},
            "the image in row 3 of d.parquet cannot be read",
        ),
        (
            {"image": [*IMAGE[:3], {"path": "a.png"}], "label": Y},
            "row 3 of d.parquet is not stored in the file",
        ),
        ({"x": [[1], [2], [3], [4, 5]], "label": Y}, "the lists in x of d.parquet differ in length"),
        ({"x": [[1], [2], [3], None], "label": Y}, "x of d.parquet has missing values"),
        ({"x": [[1], [2], [3], [None]], "label": Y}, "x of d.parquet has missing values"),
        ({"x": [[1], [2], [3], [np.nan]], "label": Y}, "holds NaN"),
    ],
)
def test_bad_columns(columns, message):
    save_table("d.parquet", **columns)
    assert message in refusal("data import mine d.parquet")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("train-00000-of-00003 train-00002-of-00003", "train should have 3 Parquet files, and has 2"),
        ("small/train large/train", "train files in both large and small"),
        ("test validation", "is named as training data"),
    ],
)
def test_bad_layouts(files, message):
    for file in files.split():
        save_images(f"d/{file}.parquet", *UNSPLIT[:2])
    assert message in refusal("data import mine d")


def test_a_bad_file_among_good_ones_is_named():
    save_images("d/train.parquet", *DATA[:2])
    save_table("d/test.parquet", img=structs(DATA.x_test), label=DATA.y_test)
    assert "test.parquet has no column 'image'" in refusal("data import mine d")
    for contents in (Path("d/train.parquet").read_bytes()[:-50], b"version https://git-lfs"):
        put("d/test.parquet", contents)
        assert "test.parquet is cut short or not Parquet" in refusal("data import mine d")


NAMES = ["ant", "bee", "cat"]


def numbered(y, order):
    """The labels as a ClassLabel that lists the same names in another order."""
    return {"label": np.argsort(order)[y], "class_labels": {"label": [NAMES[k] for k in order]}}


@pytest.mark.parametrize(
    ("train", "test"),
    [
        (numbered(DATA.y_train, [0, 1, 2]), numbered(DATA.y_test, [2, 0, 1])),
        (numbered(DATA.y_train, [0, 1, 2]), {"label": WORDS[DATA.y_test]}),
        (numbered(DATA.y_train, [0, 1, 2]), {"label": DATA.y_test}),
        ({"label": WORDS[DATA.y_train]}, numbered(DATA.y_test, [1, 2, 0])),
    ],
)
def test_labels_are_matched_by_name(train, test):
    save_table("d/train.parquet", image=structs(DATA.x_train), **train)
    save_table("d/test.parquet", image=structs(DATA.x_test), **test)
    assert describe("d").id == digest_of(DATA) and describe("d").class_names == tuple(NAMES)


def test_classes_keep_the_numbers_that_the_training_file_gives_them():
    save_table("d/train.parquet", image=structs(DATA.x_train), **numbered(DATA.y_train, [2, 1, 0]))
    save_table("d/test.parquet", image=structs(DATA.x_test), **numbered(DATA.y_test, [1, 0, 2]))
    assert describe("d").id == digest_of(DATA._replace(y_train=2 - DATA.y_train, y_test=2 - DATA.y_test))
    assert describe("d").class_names == ("cat", "bee", "ant")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["ant", "bee", "dog"], "the test label 'dog' has no training rows"),
        (["bee", "ant", "ant"], "test.parquet lacks one name for each label"),
        (["bee", "ant"], "test.parquet lacks one name for each label"),
    ],
)
def test_names_that_do_not_match(names, message):
    save_table("d/train.parquet", {"label": NAMES}, image=structs(DATA.x_train), label=DATA.y_train)
    save_table("d/test.parquet", {"label": names}, image=structs(DATA.x_test), label=DATA.y_test)
    assert message in refusal("data import mine d")


def test_lists_past_the_limit(monkeypatch):
    save_table("d.parquet", x=np.zeros((4, 100)).tolist(), label=Y)
    monkeypatch.setattr(values, "MAX_BYTES", 4 * 100 * 8 - 1)
    assert "its column x would take" in refusal("data import mine d.parquet")
