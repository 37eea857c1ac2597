"""Own data as folders of images."""

from pathlib import Path

import numpy as np
import pytest
from command import raycl, refusal
from PIL import Image
from samples import describe, digest_of, encoded, put, sample, save_folders

from raycl.data import catalog, images, readers
from raycl.data.arrays import Raw
from raycl.data.images import Picture, read_images

DATA = sample((10, 12, 3))
UNSPLIT = Raw(*DATA[:2])


def pixels(*files, side=None):
    return read_images(
        lambda: (Picture("it", data) for data in files), len(files), len(files), side, "pixels"
    )[0]


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train", "test"),
        ("Train", "Test"),
        ("train", "val"),
        ("train", "valid"),
        ("training", "validation"),
        ("seg_train", "seg_test"),
        ("unzipped/train", "unzipped/test"),
    ],
)
def test_split_folders(train, test):
    save_folders(f"d/{train}", *DATA[:2])
    save_folders(f"d/{test}", *DATA[2:])
    assert describe("d").id == digest_of(DATA) and not describe("d").test_cut


def test_test_comes_before_validation_unless_it_has_no_labels():
    save_folders("d/train", *DATA[:2])
    put("d/test/0.png", encoded(DATA.x_test[0]))
    assert describe("d").id == digest_of(UNSPLIT)
    save_folders("d/val", DATA.x_test // 2, DATA.y_test)
    assert describe("d").id == digest_of(DATA._replace(x_test=DATA.x_test // 2))
    save_folders("d/test", *DATA[2:])
    assert describe("d").id == digest_of(DATA)


@pytest.mark.parametrize("names", [("9", "10", "200"), ("bus", "car", "train"), ("50%", "a b/deep", "é")])
def test_class_names(names):
    save_folders("d", *UNSPLIT[:2], names)
    assert describe("d").id == digest_of(UNSPLIT) and describe("d").test_cut


def test_stray_files_are_ignored():
    save_folders("d", *UNSPLIT[:2])
    strays = "README.md preview.png labels.parquet test a/Thumbs.db a/._0.png a/.cache/0.png __MACOSX/a/0.png"
    for stray in [*strays.split(), "notes/todo.txt", "b/folder.png/a.txt"]:
        put(f"d/{stray}", b"not an image")
    Path("d/a/0.png").rename("d/a/0.PNG")
    Path("d/a/loop").symlink_to("..")
    Path("d/a/gone.txt").symlink_to("nowhere")
    assert describe("d").id == digest_of(UNSPLIT)


def test_a_folder_is_read_once_until_it_changes_even_behind_a_link(monkeypatch):
    save_folders("d", *UNSPLIT[:2])
    Path("d/a").rename("elsewhere")
    Path("d/a").symlink_to("../elsewhere")
    first = describe("d")
    with monkeypatch.context() as patch:
        patch.setattr(readers, "read", lambda *_: pytest.fail("it was read again"))
        assert describe("d") == first
    put("elsewhere/0.png", encoded(DATA.x_test[0]))
    assert describe("d").id != first.id == digest_of(UNSPLIT)


def test_grey_stays_grey_unless_one_image_has_colour():
    colour, grey = DATA.x_train[0], DATA.x_train[1, ..., 0]
    assert np.array_equal(pixels(encoded(grey))[0], grey[..., None])
    assert np.array_equal(
        pixels(*map(encoded, (grey, colour, grey))), [np.dstack([grey] * 3), colour, np.dstack([grey] * 3)]
    )


@pytest.mark.parametrize("format", ["png", "tiff", "ppm"])
def test_sixteen_bits_are_scaled_not_clipped(format):
    grey = DATA.x_train[0, ..., 0]
    assert np.array_equal(pixels(encoded(grey.astype(np.uint16) * 257, format))[0, ..., 0], grey)


@pytest.mark.parametrize(("mode", "format"), [("P", "gif"), ("1", "png"), ("CMYK", "jpeg"), ("RGBA", "bmp")])
def test_other_modes(mode, format):
    image = Image.new("RGB", (8, 8), "white")
    assert pixels(encoded(image.convert(mode), format)).min() == 255


def test_transparency_is_laid_on_white():
    ink = np.zeros((1, 3, 4), np.uint8)
    ink[0, :, 3] = 255, 128, 0
    assert pixels(encoded(ink))[0, 0].tolist() == [[0] * 3, [127] * 3, [255] * 3]
    assert pixels(encoded(ink[..., 2:]))[0, 0].tolist() == [[0], [127], [255]]
    assert pixels(encoded(Image.new("P", (2, 2)), transparency=0)).min() == 255


@pytest.mark.parametrize("format", ["png", "jpeg", "tiff", "webp"])
def test_exif_rotation_is_applied(format):
    upright = np.zeros((32, 16, 3), np.uint8)
    upright[:16] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown a quarter turn clockwise
    found = pixels(encoded(np.rot90(upright), format, exif=exif))[0]
    assert np.array_equal(found > 127, upright > 127)


def test_mixed_sizes_become_central_squares_of_the_median_shorter_side():
    wide = np.zeros((40, 120), np.uint8)
    wide[:, 30:90] = 200
    square = sample((20, 20)).x_train[0]
    found = pixels(*map(encoded, (wide, square, square[:5, :9])))
    assert found.shape == (3, 20, 20, 1)
    assert (found[0] == 200).all() and np.array_equal(found[1, ..., 0], square)


def test_large_photos_are_kept_at_224_in_their_order():
    photos = [encoded(Image.new("RGB", (500 + n, 480), (5 * n,) * 3), "jpeg") for n in range(40)]
    found = pixels(*photos)
    assert found.shape == (40, 224, 224, 3)
    assert np.abs(found.mean((1, 2, 3)) - 5 * np.arange(40)).max() <= 1


def test_a_side_after_the_path_resizes_and_survives_a_lost_cache():
    save_folders("d", *UNSPLIT[:2])
    assert "rows of 9x9x3" in raycl("data import small d@9").out
    assert describe("d").shape == (10, 12, 3) and describe("d@9") == describe("small")
    catalog.array_file(describe("small")).unlink()
    assert catalog.load(describe("small")).x_train.shape == (9, 9, 9, 3)
    assert "from 1 to 1024" in refusal("data import small d@0")


def test_the_memory_limit(monkeypatch):
    save_folders("d", *UNSPLIT[:2])
    monkeypatch.setattr(images, "MAX_BYTES", 12 * 10 * 10 * 3)
    assert describe("d").shape == (10, 10, 3)
    monkeypatch.setattr(images, "MAX_BYTES", 12 * 7 * 7 * 3)
    save_folders("copy", *UNSPLIT[:2])
    with monkeypatch.context() as patch:
        patch.setattr(images, "_pixels", lambda *_: pytest.fail("an image was decoded"))
        assert "add @7 or less to the path" in refusal("data prepare copy --no-features")
    assert describe("d@7").shape == (7, 7, 3)


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("empty.png", b""),
        ("page.jpg", b"<html>"),
        ("phone.heic", b"\0\0\0\x18ftypheic"),
        ("cut.png", encoded(DATA.x_test[0])[:150]),
        ("cut.jpg", encoded(DATA.x_test[0], "jpeg")[:-40]),
        ("floats.tif", encoded(np.ones((10, 12), np.float32), "tiff")),
        ("vast.pgm", b"P5 50000 50000 255 "),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_image_is_named(name, contents):
    save_folders("d", *UNSPLIT[:2])
    put(f"d/b/{name}", contents)
    assert f"d/b/{name} cannot be read" in refusal("data import mine d")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("a.txt", "no images in two or more classes"),
        ("0.png 1.png", "no images in two or more classes"),
        ("a/0.png a/1.png", "no images in two or more classes"),
        ("train/cat.0.png train/dog.0.png test/0.png test/1.png", "is named as training data"),
        ("val/a/0.png val/b/0.png test/a/0.png test/b/0.png", "is named as training data"),
        ("train/a/0.png train/b/0.png val/a/0.png valid/a/0.png", "both val and valid"),
        ("a/0.png a/1.png b/0.png", "the class 'b' has only one row"),
        ("train/a/0.png train/b/0.png test/a/0.png test/B/0.png", "the test label 'B' has no training rows"),
    ],
)
def test_folders_that_make_no_data_set(files, message):
    for file, image in zip(files.split(), DATA.x_train, strict=False):
        put(f"d/{file}", encoded(image))
    assert message in refusal("data import mine d")


def test_a_sweep_learns_from_images_of_mixed_sizes():
    for number in range(40):
        colour = ("red", "blue")[number % 2]
        put(f"my photos/{colour}/{number}.jpg", encoded(Image.new("RGB", (30 + number, 50), colour), "jpeg"))
    Path("s.yaml").write_text("base: {stream: split, dataset: my photos@8, method: finetune, epochs: 5}")
    status, out, _ = raycl("run s.yaml --address none")
    assert status == 0 and "100.0" in out


def test_a_class_may_be_named_with_underscores():
    save_folders("d", *UNSPLIT[:2])
    Path("d/a").rename("d/__background__")
    assert describe("d").classes == len(set(UNSPLIT.y_train))
