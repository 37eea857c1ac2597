"""Symbolic links, and what a name or a path stands for."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from command import refusal
from samples import describe, digest_of, put, sample, save_folders, save_table, structs

from raycl.data import catalog
from raycl.data.arrays import Raw, canonical
from raycl.errors import InputError

DATA = sample((4, 5, 3))
OTHER = DATA._replace(x_train=255 - DATA.x_train)


def save(folder="d", data=DATA):
    save_folders(f"{folder}/train", *data[:2])
    save_folders(f"{folder}/test", *data[2:])


@pytest.mark.parametrize("target", [".", "..", "../..", "../../..", "loop"])
def test_a_loop_adds_no_rows_and_is_named(target):
    save(), save("neighbour", OTHER)
    Path("d/train/a/loop").symlink_to(target)
    assert describe("d").id == digest_of(DATA)
    assert describe("d").left_out == ("train/a/loop (a link that loops)",)


def test_splits_and_classes_may_be_links():
    save("elsewhere")
    Path("d/train").mkdir(parents=True)
    for link, target in {"test": "test", "val": "test"}.items():
        Path("d", link).symlink_to(f"../elsewhere/{target}")
    for name in "abc":
        Path("d/train", name).symlink_to(f"../../elsewhere/train/{name}")
    assert describe("d").id == digest_of(DATA)


@pytest.mark.parametrize(
    ("links", "message"),
    [
        ({"train/a/more": "../b"}, "are one folder, through a link"),
        ({"train/a/more": "../b", "train/b/more": "../a"}, "are one folder, through a link"),
        ({"train/d": "a", "test/d": "a"}, "are one folder, through a link"),
        ({"train/d": "../../unmounted/d"}, "train/d is a link to ../../unmounted/d, which does not exist"),
        ({"val": "gone"}, "val is a link to gone"),
    ],
)
def test_links_that_would_add_or_lose_rows(links, message):
    save()
    for link, target in links.items():
        Path("d", link).symlink_to(target)
    assert message in refusal("data import mine d")


def test_folders_that_all_link_to_each_other_are_refused_without_walking_every_way():
    for one in range(14):
        Path(f"d/{one}").mkdir(parents=True)
        for other in range(14):
            Path(f"d/{one}/to{other}").symlink_to(f"../{other}")
    assert "again and again" in refusal("data import mine d")


def test_a_link_to_a_file_with_no_ending():
    save_table("blobs/9f3a", image=structs(DATA.x_train), label=DATA.y_train)
    Path("train.parquet").symlink_to("blobs/9f3a")
    assert describe("train.parquet").id == digest_of(Raw(*DATA[:2]))


def test_a_file_replaced_by_one_of_its_size_and_date_is_read_again():
    for name, data in {"d.npz": DATA, "other.npz": OTHER}.items():
        np.savez(name, **data._asdict())
        os.utime(name, (0, 0))
    assert describe("d.npz").id == digest_of(DATA)
    Path("other.npz").replace("d.npz")
    assert describe("d.npz").id == digest_of(OTHER)


def test_a_name_and_a_path_written_alike_must_agree():
    save("original")
    catalog.import_data("mine", "original")
    put("mine/notes.txt")
    assert describe("mine").id == digest_of(DATA)
    save("mine")
    assert describe("mine").id == digest_of(DATA)
    save("mine", OTHER)
    with pytest.raises(
        InputError, match=r"both a name, imported from .*original, and the path .* other data"
    ):
        describe("mine")
    assert describe("./mine").id == digest_of(OTHER)
    put("mine/train/a/0.png")
    with pytest.raises(InputError, match="cannot be read"):
        describe("mine")


def test_an_official_name_says_that_it_is_not_the_folder_beside_it(caplog):
    save("digits")
    assert describe("digits").id == "digits" and "write ./digits" in caplog.text


def test_a_folder_imported_at_a_side_is_no_rival_to_its_name():
    save("mine")
    assert catalog.import_data("mine", "mine@3") == describe("mine")


def imported_by_the_first_version(home, raw, origin):
    """The files of a name that stands for `raw`, with uint8 taken as it is."""
    arrays, info = canonical(raw, image_scale="as it is")
    fields = "id", "shape", "classes", "train", "test", "unit_range", "test_cut"
    entry = {key: getattr(info, key) for key in fields} | {
        "origin": str(Path(origin).resolve()),
        "side": None,
    }
    put(home / "data/names/mine.json", json.dumps(entry).encode())
    np.savez(catalog.array_file(info), **arrays._asdict())


def test_an_old_name_that_was_read_rightly_keeps_its_id_and_is_checked_once(empty_home):
    save()
    Path("d/test").rename("d/val")
    imported_by_the_first_version(empty_home, DATA, "d")
    assert describe("mine").id == digest_of(DATA)
    shutil.rmtree("d")
    assert describe("mine").caveats == ["In d, val served as the test split."]


def test_an_old_name_that_was_misread_is_refused_until_it_is_imported_again(empty_home):
    small = DATA._replace(x_train=DATA.x_train % 17, x_test=DATA.x_test % 17)
    np.savez("d.npz", **small._asdict())
    imported_by_the_first_version(empty_home, small, "d.npz")
    with pytest.raises(InputError, match=r"reads otherwise. Run: raycl data import mine .*d.npz"):
        describe("mine")
    Path("d.npz").rename("moved.npz")
    with pytest.raises(InputError, match="its scale looks wrong"):
        describe("mine")
    catalog.import_data("mine", "moved.npz")
    assert describe("mine").id == digest_of(small)


def test_an_old_name_whose_original_is_gone_has_a_caveat(empty_home):
    imported_by_the_first_version(empty_home, DATA, "d")
    assert describe("mine").id == digest_of(DATA) and "may have misread" in describe("mine").caveats[0]
