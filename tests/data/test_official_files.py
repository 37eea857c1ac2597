"""The official formats, and the rule that an official name takes only the official data."""

import gzip
import hashlib
import io
import pickle
import struct
import tarfile
from pathlib import Path

import numpy as np
import pytest
from command import raycl, refusal
from helpers import real_data, specs
from samples import describe, digest_of, put, sample
from scipy.io import savemat

from raycl.data import catalog, official
from raycl.data.arrays import canonical
from raycl.errors import InputError

DATA = sample(classes=10, train=20, test=10)
GREY = sample((28, 28), classes=10, train=20, test=10)


def python2_pickle(x, labels):
    """A batch, opcode by opcode, as Python 2 wrote CIFAR's: its text and its pixels are both `str`."""

    def text(value):
        return b"T" + struct.pack("<I", len(value)) + value

    def whole(*numbers):
        return b"".join(b"J" + struct.pack("<i", number) for number in numbers)

    dtype = b"cnumpy\ndtype\n(" + text(b"u1") + whole(0, 1) + b"tR("
    dtype += whole(3) + text(b"|") + b"NNN" + whole(-1, -1, 0) + b"tb"
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(" + whole(0) + b"t" + text(b"b") + b"tR("
    )
    array += whole(1) + b"(" + whole(*x.shape) + b"t" + dtype + b"\x89" + text(x.tobytes()) + b"tb"
    lists = b"".join(text(key.encode()) + b"](" + whole(*y) + b"e" for key, y in labels.items())
    return b"\x80\x02}(" + text(b"data") + array + lists + b"u."


def cifar_batches(hundred, dump=python2_pickle):
    def batch(x, y):
        labels = {"coarse_labels": y // 5, "fine_labels": y} if hundred else {"labels": y}
        return dump(x.transpose(0, 3, 1, 2).reshape(len(x), -1), {k: v.tolist() for k, v in labels.items()})

    if hundred:
        return {"train": batch(*DATA[:2]), "test": batch(*DATA[2:]), "meta": b"", "file.txt~": b""}
    fifths = zip(np.split(DATA.x_train, 5), np.split(DATA.y_train, 5), strict=True)
    batches = {f"data_batch_{number}": batch(*fifth) for number, fifth in enumerate(fifths, 1)}
    return batches | {"test_batch": batch(*DATA[2:]), "batches.meta": b"", "readme.html": b""}


def save_archive(files, path="cifar.tar.gz"):
    with tarfile.open(path, "w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(f"cifar-batches-py/{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return Path(path)


def save_svhn(folder="svhn-files", data=DATA):
    Path(folder).mkdir(exist_ok=True, parents=True)
    for split, x, y in [("train", *data[:2]), ("test", *data[2:])]:
        labels = np.where(y == 0, 10, y).astype(np.uint8)[:, None]
        savemat(
            f"{folder}/{split}_32x32.mat", {"X": x.transpose(1, 2, 3, 0), "y": labels}, do_compression=True
        )
    return Path(folder)


def save_idx(data=GREY, folder="idx", suffix=".gz"):
    for name, array in zip(("train-images", "train-labels", "t10k-images", "t10k-labels"), data, strict=True):
        header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
        contents = header + array.astype(np.uint8).tobytes()
        put(f"{folder}/{name}-idx{array.ndim}-ubyte{suffix}", gzip.compress(contents) if suffix else contents)
    return Path(folder)


@pytest.mark.parametrize("hundred", [False, True])
def test_cifar_archives_packed_and_unpacked(hundred):
    save_archive(cifar_batches(hundred))
    with tarfile.open("cifar.tar.gz") as archive:
        archive.extractall("unpacked", filter="data")
    for path in ("cifar.tar.gz", "unpacked", "unpacked/cifar-batches-py"):
        assert describe(path).id == digest_of(DATA)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_cifar_batches_saved_again_by_python_3(protocol):
    def dump(x, labels):
        return pickle.dumps({b"data": x} | {key.encode(): y for key, y in labels.items()}, protocol)

    assert describe(save_archive(cifar_batches(False, dump))).id == digest_of(DATA)


@pytest.mark.parametrize("batch", ["data_batch_1", "data_batch_4", "test_batch"])
def test_cifar_with_a_batch_missing(batch):
    batches = {name: data for name, data in cifar_batches(False).items() if name != batch}
    for name, data in batches.items():
        put(f"folder/{name}", data)
    for path in ("folder", save_archive(batches)):
        assert f"it lacks {batch} " in refusal(f"data import mine {path}")


def test_both_cifars_in_one_place_are_not_merged():
    path = save_archive(cifar_batches(False) | cifar_batches(True))
    assert "more than one data set" in refusal(f"data import mine {path}")


def test_a_batch_cannot_run_code():
    save_archive(cifar_batches(True) | {"train": b"cos\nmkdir\n(Vmade\ntR."})
    assert "pickled os.mkdir" in refusal("data import mine cifar.tar.gz")
    assert not Path("made").exists()


def test_svhn_files_with_ten_for_zero_serve_the_papers_stream():
    folder = save_svhn()
    assert raycl(f"data import houses {folder}/test_32x32.mat").status == 0
    assert describe("houses").id == describe(folder).id == digest_of(DATA)
    catalog.import_data("things", save_svhn("other", sample(classes=10, train=30, test=10)))
    (spec,) = specs(stream="svhn-cifar10", method="er", dataset="houses+things")
    tasks = spec.cell.stream.build(spec.cell.source, spec.cell.source.load(), 0)
    assert [(task.classes[0], len(task.train)) for task in tasks] == [(0, 20), (10, 30)]
    assert spec.cell.departures == ("dataset",)


def test_one_file_of_several_is_read_again_when_another_changes():
    before = describe(save_svhn() / "train_32x32.mat").id
    other = save_svhn("other", DATA._replace(x_test=DATA.x_test // 2))
    (other / "test_32x32.mat").replace("svhn-files/test_32x32.mat")
    assert describe("svhn-files/train_32x32.mat").id != before


def test_svhn_is_known_by_torchvisions_checksums(monkeypatch):
    from torchvision.datasets import SVHN

    folder = save_svhn()
    monkeypatch.setitem(official.OFFICIAL, "svhn", canonical(DATA)[1])
    assert "known only by the checksums" in refusal(f"data import svhn {folder}")
    for split in ("train", "test"):
        url, name, _ = SVHN.split_list[split]
        monkeypatch.setitem(
            SVHN.split_list, split, [url, name, hashlib.md5((folder / name).read_bytes()).hexdigest()]
        )
    assert catalog.import_data("svhn", folder).id == "svhn"


@pytest.mark.parametrize("suffix", [".gz", ""])
def test_idx_files(suffix):
    save_idx(folder="MNIST/raw", suffix=suffix)
    for path in ("./MNIST", "MNIST/raw", f"MNIST/raw/t10k-labels-idx1-ubyte{suffix}"):
        assert describe(path).id == digest_of(GREY)


def test_real_mnist_is_itself_as_idx_files_in_another_order():
    with np.load(real_data("mnist.npz")) as file:
        save_idx([file[key][::-1] for key in GREY._fields], suffix="")
    assert "60,000 training and 10,000 test rows" in raycl("data import MNIST idx").out
    assert len(catalog.load(official.OFFICIAL["mnist"]).y_train) == 60_000


def cut(path):
    Path(path).write_bytes(Path(path).read_bytes()[:-200])


def flip_a_bit(path):
    data = bytearray(Path(path).read_bytes())
    data[len(data) // 2] ^= 1
    Path(path).write_bytes(data)


@pytest.mark.parametrize(
    ("path", "damage", "message"),
    [
        ("cifar.tar.gz", lambda: cut("cifar.tar.gz"), "cut short"),
        ("cifar.tar.gz", lambda: flip_a_bit("cifar.tar.gz"), "CRC check failed"),
        ("cifar.tar.gz", lambda: put("cifar.tar.gz", b"<html>404</html>"), "not what its name says"),
        ("cifar.tar.gz", lambda: save_archive({"data_batch_1.bin": b"0"}), "CIFAR's Python version"),
        ("cifar.tar.gz", lambda: save_archive({"train": b"words"}), "train is cut short or not a CIFAR"),
        ("svhn-files", lambda: cut("svhn-files/test_32x32.mat"), "test_32x32.mat is cut short"),
        ("svhn-files", lambda: put("svhn-files/test_32x32.mat"), "test_32x32.mat is cut short"),
        ("svhn-files", lambda: savemat("svhn-files/test_32x32.mat", {"a": 1}), "not in SVHN's format"),
        ("svhn-files", Path("svhn-files/test_32x32.mat").unlink, "test_32x32.mat is missing"),
        ("idx", lambda: cut("idx/train-images-idx3-ubyte.gz"), "train-images-idx3-ubyte.gz is cut short"),
        ("raw", lambda: cut("raw/t10k-images-idx3-ubyte"), "it has 7,656 bytes of 7,856"),
        ("raw", lambda: put("raw/t10k-images-idx3-ubyte", b"words"), "is not an idx file"),
        ("idx", Path("idx/t10k-labels-idx1-ubyte.gz").unlink, "the t10k-labels idx file is missing"),
        ("a.zip", lambda: put("a.zip"), "unpack it"),
        ("a.csv", lambda: put("a.csv"), "expected an .npz"),
        ("absent", lambda: None, "does not exist"),
    ],
)
def test_a_bad_file_is_refused_and_the_earlier_import_is_kept(path, damage, message, empty_home):
    save_svhn(), save_idx(), save_idx(folder="raw", suffix="")
    catalog.import_data("mine", save_archive(cifar_batches(False)))
    before = {file: file.read_bytes() for file in empty_home.rglob("*.*")}
    damage()
    error = refusal(f"data import mine {path}")
    assert message in error and path in error
    assert {file: file.read_bytes() for file in empty_home.rglob("*.*")} == before


@pytest.mark.parametrize("name", ["mnist", "cifar10", "CIFAR-100", "cifar_10", "svhn"])
def test_other_data_cannot_take_an_official_name(name):
    error = refusal(f"data import {name} {save_svhn()}")
    assert "it is not " in error and "it has 20 training and 10 test rows" in error
    assert not catalog.imported()


def test_official_data_is_known_by_its_contents():
    digits = catalog.load(official.OFFICIAL["digits"])
    np.savez("copy.npz", **{key: array[::-1] for key, array in digits._asdict().items()})
    assert (
        catalog.import_data("digits", "copy.npz").id == catalog.import_data("mine", "copy.npz").id == "digits"
    )
    digits.x_train[5, 3, 3] ^= 1
    np.savez("edited.npz", **digits._asdict())
    assert "some of its pixels or labels differ" in refusal("data import digits edited.npz")
    assert digest_of(catalog.load(official.OFFICIAL["digits"])) == official.DIGESTS["digits"]


@pytest.mark.parametrize("name", ["../up", "a+b", "''"])
def test_a_name_is_one_word(name):
    assert "cannot name a data set" in refusal(f"data import {name} {save_svhn()}")


@pytest.mark.parametrize("damage", [cut, flip_a_bit, put, Path.unlink])
def test_a_damaged_cache_is_made_again_from_the_original(damage):
    info = catalog.import_data("mine", save_svhn())
    damage(catalog.array_file(info))
    assert digest_of(catalog.load(info)) == info.id
    damage(catalog.array_file(info))
    cut("svhn-files/train_32x32.mat")
    with pytest.raises(InputError, match="Import it again"):
        catalog.load(info)


def test_a_home_that_cannot_be_written(monkeypatch):
    put("file")
    monkeypatch.setenv("RAYCL_HOME", "file")
    assert "RAYCL_HOME moves it" in refusal(f"data import mine {save_svhn()}")
