"""Features of image files that are too many to hold, or larger than what is stored of them."""

import io
import json
import shutil
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from command import raycl as command
from command import refusal
from extracted import assert_timms_own, cell, extracted
from helpers import specs
from PIL import Image
from samples import encoded, png16, put, sample, save_folders, save_table

from raycl.data import catalog, features, images, originals, slices
from raycl.errors import InputError
from raycl.jobs import bundle
from raycl.orchestration import Runner
from raycl.store import Store
from raycl.sweep import Selection, load


def means(weights, shards):
    """Stands where the network would."""
    for number, some in shards:
        yield number, np.float32([[image.mean()] for image in some])


@pytest.mark.parametrize("kind", ["grey", "grey, then colour", "several sizes", "16 bits"])
def test_images_have_the_same_id_and_pixels_whether_or_not_they_are_held(kind, monkeypatch, tmp_path):
    x, y, *_ = sample((10, 12, 3), train=12)
    files = [encoded(image[..., 0]) for image in x]
    if kind == "16 bits":
        files = [png16(image.astype(np.uint16) * 257) for image in x]
    elif kind != "grey":
        files[-1] = encoded(x[-1] if kind == "grey, then colour" else x[-1, :9])
    for row, file in enumerate(files):
        put(f"d/{y[row]}/{row}.png", file)
    held = catalog.describe("d", Path())
    arrays = catalog.load(held)

    monkeypatch.setenv("RAYCL_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(images, "HELD_BYTES", 1500 if kind == "grey, then colour" else 100)
    info = catalog.describe("d", Path(), "features")
    assert (info.id, info.shape, info.summary) == (held.id, held.shape, held.summary)
    assert np.array_equal(catalog.labels(info)[1], arrays.y_test)
    whole = np.concatenate([arrays.x_train, arrays.x_test])
    for stored in (False, True):
        assert catalog.array_file(info).exists() == stored
        first, second = slices.pixels(info, [range(1, 3), range(7, 12)])
        assert np.array_equal(first, whole[1:3]) and np.array_equal(second, whole[7:])
        assert np.array_equal(catalog.load(info).x_train, arrays.x_train)


def test_a_set_past_the_limit_gives_features_and_no_pixels(photos, models, monkeypatch):
    monkeypatch.setattr(images, "MAX_BYTES", 10**6)
    assert "for features only" in command("data import many photos").out
    assert "its own files" in command("data list").out
    assert "Train on features, or to make them smaller, add @117" in refusal(
        "data prepare many --no-features"
    )
    assert_timms_own(extracted(**photos | models["conv"] | {"dataset": "many"}), photos | models["conv"])
    assert not catalog.array_file(catalog.imported()["many"]).exists()


def test_resnet50_gives_the_same_features_past_the_limit(photos, weights, monkeypatch):
    settings = photos | {"features": "resnet50", "weights": str(weights), "resize": 32}
    first, held = cell(**settings), extracted(**settings)
    monkeypatch.setenv("RAYCL_HOME", "another home")
    monkeypatch.setattr(images, "MAX_BYTES", 10**6)
    assert cell(**settings).id == first.id and cell(**settings).source.parts[0].too_large
    assert np.array_equal(extracted(**settings).x_test, held.x_test)


@pytest.mark.parametrize("backbone", ["resnet50", "conv"])
def test_memory_is_that_of_a_few_shards(backbone, models, weights, monkeypatch):
    x = np.random.default_rng(0).integers(256, size=(300, 90, 90, 3), dtype=np.uint8)
    save_folders("many", x, np.arange(300) % 2)
    monkeypatch.setattr(images, "MAX_BYTES", x.nbytes // 2)
    monkeypatch.setattr(features, "SHARD_BYTES", x.nbytes // 60)
    Path("w").write_bytes(b"weights")
    settings = {"stream": "split", "features": "resnet50"} | models.get(backbone, {}) | {"weights": "w"}
    cell(**settings, dataset="tiny")  # so that importing and probing are not counted
    tracemalloc.start()
    [shards] = cell(**settings, dataset="many").source.shards
    shards.fill(means)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4 and len(shards.numbers) >= 60
    found = shards.load()
    np.testing.assert_allclose(
        np.sort([*found.x_train[:, 0], *found.x_test[:, 0]]), np.sort(x.mean((1, 2, 3))), 1e-6
    )


def test_the_same_files_have_the_same_features_renamed_or_in_parquet(photos, models):
    settings = photos | models["conv"]
    first = cell(**settings)
    for split in ("train", "test"):
        files = sorted(Path("photos", split).glob("*/*"), reverse=True)
        columns = {
            "image": [file.read_bytes() for file in files],
            "label": [file.parent.name for file in files],
        }
        save_table(f"table/{split}.parquet", **columns)
    Path("photos/test/a/16.jpg").rename("photos/test/a/z.jpg")
    assert first.id == cell(**settings).id == cell(**settings | {"dataset": "table"}).id
    assert_timms_own(extracted(**settings | {"dataset": "table"}), settings)


def test_what_is_stored_of_photographs_is_other_data_to_a_backbone_that_reads_their_files(photos, models):
    small = photos | {"dataset": "photos@224"}
    assert cell(**photos, features="resnet50").id == cell(**small, features="resnet50").id
    assert cell(**photos | models["conv"]).id != cell(**small | models["conv"]).id


def test_a_file_that_changes_or_goes_is_refused_and_finished_shards_are_kept(photos, models, monkeypatch):
    monkeypatch.setattr(features, "SHARD", 4)
    [shards] = cell(**photos | models["conv"] | {"resize": 224}).source.shards
    shutil.copytree("photos", "kept")

    def meddling(weights, some):
        yield next(means(weights, some))
        for file in Path("photos").glob("test/*/*"):
            Image.new("RGB", (9, 9)).save(file)
        yield from means(weights, some)

    with pytest.raises(InputError, match=r"\.jpg has changed since the sweep was read"):
        shards.fill(meddling)
    with pytest.raises(InputError, match="some are gone or changed"):
        shards.fill(means)
    assert shards.written() == [0, 1, 2, 3]
    shutil.copytree("kept", "photos", dirs_exist_ok=True)
    originals.index_file(shards.data).write_bytes(b"damaged")
    shards.fill(means)
    assert not shards.missing()


@pytest.mark.parametrize("with_data", [True, False])
def test_a_cluster_gets_the_files_with_the_sweep_or_from_an_import(photos, models, monkeypatch, with_data):
    settings = photos | models["vit"] | {"method": "ncm"}
    Path("s.yaml").write_text(json.dumps({"base": settings}))
    order = bundle.Order(False, Selection(), "auto", None)
    archive = bundle.Submission("s.yaml", order, Store("store"), with_data).archive()
    zipfile.ZipFile(io.BytesIO(archive)).extractall("job")
    copy = Path("photos").rename(Path("copy").resolve())
    monkeypatch.chdir("job")
    monkeypatch.setenv("RAYCL_HOME", "head")
    if not with_data:
        with pytest.raises(InputError, match="the head lacks"):
            bundle.received()
        catalog.import_data("any", copy)
    order = bundle.received()
    source = load(order.sweep, order.selection).entries[0].cell.source
    with Runner(Store(), "none", "cpu", show_progress=False) as runner:
        runner.prepare(source)
    assert_timms_own(source.load(), settings | {"dataset": copy})


def test_photographs_and_their_squares_are_two_sources(photos, models, monkeypatch):
    monkeypatch.setattr(images, "HELD_BYTES", 100)
    side = catalog.describe("photos", Path(), "features").shape[0]
    both = photos | models["conv"] | {"dataset": ["photos", f"photos@{side}"]}
    files, squares = (spec.cell.source for spec in specs(**{"stream": "split", "method": "ncm"} | both))
    assert files.data == squares.data
    assert files != squares and files.shards != squares.shards
