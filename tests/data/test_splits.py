"""Which parts of a data set are for training, which for testing, and which are classes."""

from pathlib import Path

import numpy as np
import pytest
from command import raycl, refusal
from samples import describe, digest_of, encoded, put, sample, save_folders, save_table, structs

from raycl.data.arrays import Raw

DATA = sample((4, 5, 3))
UNSPLIT, OTHER = Raw(*DATA[:2]), (255 - DATA.x_test, DATA.y_test)


def in_folders(parts):
    for name, (x, y) in parts.items():
        save_folders(f"d/{name}", x, y)
    return "d"


def in_files(parts):
    for name, (x, y) in parts.items():
        save_table(f"d/data/{name}-00000-of-00001.parquet", image=structs(x), label=y)
    return "d"


def in_a_column(parts):
    x, y = map(np.concatenate, zip(*parts.values(), strict=True))
    names = [name for name, (_, labels) in parts.items() for _ in labels]
    save_table("d.parquet", image=structs(x), label=y, split=names)
    return "d.parquet"


def in_arrays(parts):
    np.savez("d.npz", **{f"{c}_{name}": a for name, p in parts.items() for c, a in zip("xy", p, strict=True)})
    return "d.npz"


every_format = pytest.mark.parametrize("save", [in_folders, in_files, in_a_column, in_arrays])


@every_format
@pytest.mark.parametrize(
    ("train", "test", "others", "stands_in"),
    [
        ("train", "test", "train_noisy test_ood val sketch", False),
        ("mnist_train", "mnist_test", "mnist_train_small mnist_test_2", False),
        ("train", "val", "val_hard eval extra", True),
        ("train", "holdout", "unlabeled", True),
        ("train", "test_ood", "", True),
    ],
)
def test_other_splits_are_left_out_and_named(save, train, test, others, stands_in):
    info = describe(save(dict.fromkeys(others.split(), OTHER) | {train: DATA[:2], test: DATA[2:]}))
    assert info.id == digest_of(DATA)
    assert all(name in info.summary.partition("Left out")[2] for name in others.split())
    assert info.caveats == [f"In {Path(info.origin).name}, {test} served as the test split."] * stands_in


@every_format
@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("train test_a test_b", "both test_a and test_b could be its test split"),
        ("train_2019 train_2020 test", "both train_2019 and train_2020"),
        ("train training test", "both train and training"),
        ("train dev val", "both dev and val"),
        ("train query", "query"),
        ("learn exam", "exam"),
        ("val test", "test"),
    ],
)
def test_splits_in_doubt_are_refused(save, names, message):
    assert message in refusal(f"data import mine {save(dict.fromkeys(names.split(), OTHER))}")


@every_format
def test_more_training_data_is_neither_merged_nor_tested_on(save):
    info = describe(save({"train": DATA[:2], "train_noisy": OTHER, "extra": OTHER}))
    assert info.id == digest_of(UNSPLIT) and info.test_cut and "train_noisy" in info.summary


def test_a_column_of_splits_is_known_by_its_values():
    x, y = np.concatenate(DATA[::2]), np.concatenate(DATA[1::2])
    usage, files = ["Training"] * 12 + ["PublicTest"] * 6, [f"test_{row}.png" for row in range(17)]
    save_table("d.parquet", image=structs(x), label=y, usage=usage, file=["train_0.png", *files])
    assert describe("d.parquet").id == digest_of(DATA)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("0000 0001", None),
        ("part-00000-0e4f7a52-1b2c-4d3e-8f90-1a2b3c4d5e6f-c000.snappy part-00001-0e4f7a52-1b2c-4d3e-8f90-1a2b3c4d5e6f-c000.snappy", None),  # noqa: E501
        ("9f3a1c2d7b6e4a50-0 1c2d9f3a4a507b6e-0", None),
        ("cifar10_train_1 cifar10_train_2", None),
        ("train/cats train/dogs", None),
        ("cats dogs", "could be splits, or parts of one"),
        ("train-0 train-2", "both train-0 and train-2"),
        ("train train_1", "may or may not be one split"),
        ("v1/train v2/train", "train files in both v1 and v2"),
    ],
)  # fmt: skip
def test_parquet_files_are_merged_only_if_they_are_a_series(files, message):
    for file, rows in zip(files.split(), (slice(7), slice(7, None)), strict=True):
        save_table(f"d/{file}.parquet", image=structs(DATA.x_train[rows]), label=DATA.y_train[rows])
    if message:
        assert message in refusal("data import mine d")
    else:
        assert describe("d").id == digest_of(UNSPLIT)


def test_medmnist_keys():
    parts = {"train": DATA[:2], "val": OTHER, "test": DATA[2:]}
    arrays = {f"{name}_images": x for name, (x, _) in parts.items()}
    np.savez("d.npz", **arrays, **{f"{name}_labels": y[:, None] for name, (_, y) in parts.items()})
    assert describe("d.npz").id == digest_of(DATA)
    assert describe("d.npz").left_out == ("val_images", "val_labels")
    np.savez("d.npz", **DATA._asdict(), X_train=DATA.x_train // 2)
    assert "both x_train and X_train" in refusal("data import mine d.npz")


@pytest.mark.parametrize("unlabelled", ["seg_pred/seg_pred", "test/images", "test", "figures"])
def test_a_folder_with_no_classes_is_left_out(unlabelled):
    in_folders({"train/train": DATA[:2], "val/images": DATA[2:]})
    put(f"d/{unlabelled}/0.png", encoded(DATA.x_test[0]))
    assert describe("d").id == digest_of(DATA) and describe("d").left_out == (unlabelled.split("/")[0],)


@pytest.mark.parametrize(
    "names",
    [
        ("bullet_train", "bus", "test_tube"),
        ("bus", "car", "train/steam"),
        ("control", "invalid", "valid"),
        ("01", "1", "2"),
    ],
)
def test_classes_with_misleading_names(names):
    save_folders("d", *UNSPLIT[:2], names)
    assert describe("d").id == digest_of(UNSPLIT)


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ("bus car train/steam train/diesel", "train is named like a split"),
        (" ".join(f"{c}/{s}" for c in "abcd" for s in ("query", "train")), "hold the folders query, train"),
        ("bus car test train", "half of them are named like splits"),
        ("cat/day cat/night dog/day dog/night", "several of them hold the folders day, night"),
    ],
)
def test_folders_that_could_be_classes_or_splits_are_classes_in_a_folder_called_train(folders, message):
    for folder in folders.split():
        for row in range(2):
            put(f"d/{folder}/{row}.png", encoded(DATA.x_train[row]))
    assert message in refusal("data import mine d")
    Path("d").rename("train")
    assert set(describe("train").class_names) == {folder.split("/")[0] for folder in folders.split()}


@pytest.mark.parametrize("beside", ["large/train large/test", "docs"])
def test_splits_a_level_down_are_not_taken_for_a_class(beside):
    in_folders({"small/train": DATA[:2], "small/test": DATA[2:]} | dict.fromkeys(beside.split(), OTHER))
    assert "it has splits in" in refusal("data import mine d")
    assert describe("d/small").id == digest_of(DATA)


def test_import_run_and_report_say_what_was_read(caplog):
    x, y = np.concatenate([DATA.x_train[:2], DATA.x_test]), np.r_[DATA.y_train[:2], DATA.y_test]
    in_folders({"train": DATA[:2], "val": (x, y), "extra": OTHER})
    put("d/train/a/scan.dcm")
    caveats = "In d, val served as the test split.", "In d, 2 of 8 test rows are also training rows."
    summary = (
        "12 training and 8 test rows of 4x5x3 in 3 classes (a, b, c); from train and val; "
        f"8-bit pixels divided by 255.\nLeft out: extra, train/a/scan.dcm. {' '.join(caveats)}"
    )
    assert raycl("data import mine d").out == f"mine: {summary}\n"
    Path("s.yaml").write_text("base: {stream: split, dataset: d, method: ncm}")
    assert all(caveat in raycl("run s.yaml --address none").out for caveat in caveats)
    assert caplog.text.count(summary) == 1
