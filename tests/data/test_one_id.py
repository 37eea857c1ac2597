"""One data set has one id however it is saved, and none if the way it is saved leaves a doubt."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import describe, digest_of, encoded, png16, put, sample, save_table

from raycl.errors import InputError

DATA = sample((4, 5, 3), train=9, test=3)
SPLIT_NAMES = [
    ("train", "test"),
    ("Training", "Testing"),
    ("seg_train", "seg_test"),
    ("TrainSet", "TestSet"),
    ("trainset", "valset"),
    *(("train", name) for name in ("val", "valid", "validation", "dev", "eval", "evaluation", "holdout")),
]
CLASS_NAMES = [("ant", "bee", "cat"), ("bus", "test", "train"), ("2", "3", "5")]
DTYPES = ["u1", "i2", ">u2", "i8", "f2", "f4", "f8"]
ENCODINGS = [
    encoded,
    lambda x: encoded(x, "bmp"),
    lambda x: encoded(x, "tiff"),
    lambda x: png16(x.astype(int) * 4),
    lambda x: png16(x.astype(int) * 257),
]


def pick(draw, choices):
    return draw(st.sampled_from(choices))


def numbers(draw):
    """A function from pixels to the same in another dtype, range and order of axes."""
    dtype, factor = pick(draw, [*((dtype, 1) for dtype in DTYPES), ("f4", 1 / 255), ("u2", 16), ("i4", 257)])
    axes = pick(draw, [(0, 1, 2, 3), (0, 3, 1, 2)])
    return lambda x: (x.astype(int) * factor).astype(dtype).transpose(axes)


def labels(draw, names):
    return pick(
        draw,
        [
            lambda y: y,
            lambda y: y * 10.0 + 1,
            lambda y: y[:, None].astype("u1"),
            lambda y: np.eye(3, dtype=bool)[y],
            lambda y: np.array(names)[y],
        ],
    )


def as_folders(draw, root, parts, names):
    layouts = ["{s}/{c}", "wrapper/{s}/{c}", "{s}/{s}/{c}", "{s}/images/{c}", "{s}/{c}/images"]
    layout = pick(draw, layouts + ["{c}/{s}"] * ("train" not in names))
    encode = pick(draw, ENCODINGS)
    for split, (x, y) in parts.items():
        for row, label in enumerate(y):
            put(root / layout.format(s=split, c=names[label]) / f"{row}.png", encode(x[row]))
    return root


def as_npz(draw, root, parts, names):
    keys = pick(draw, [("x_{}", "y_{}"), ("X_{}", "Y_{}"), ("{}_images", "{}_labels"), ("{}_x", "{}_y")])
    changes = numbers(draw), labels(draw, names)
    arrays = {
        key.format(split): change(array)
        for split, part in parts.items()
        for key, change, array in zip(keys, changes, part, strict=True)
    }
    np.savez(root / "d.npz", **arrays)
    return root / "d.npz"


def inputs(draw):
    encode, change = pick(draw, ENCODINGS), numbers(draw)
    return pick(
        draw,
        [
            lambda x: {"image": [{"bytes": encode(image)} for image in x]},
            lambda x: {"img": list(map(encode, x))},
            lambda x: {"pixel_values": change(x).tolist()},
        ],
    )


def as_parquet_files(draw, root, parts, names):
    layout = pick(draw, ["data/{s}-0000{n}-of-00002", "plain/{s}/000{n}", "{s}_{n}", "{s}/{s}-{n}"])
    column, change, marked = inputs(draw), labels(draw, names), draw(st.booleans())
    for number, (split, (x, y)) in enumerate(parts.items()):
        for shard, rows in enumerate(np.array_split(np.arange(len(y)), 2)):
            # Only the first training file says how classes are numbered. Each other file has its own order.
            order = draw(st.permutations(range(3))) if number or shard else range(3)
            label = np.argsort(order)[y[rows]] if marked else change(y[rows]).tolist()
            marks = {"label": [names[k] for k in order]} if marked else {}
            file = root / f"{layout.format(s=split, n=shard)}.parquet"
            save_table(file, marks, site=rows % 2, **column(x[rows]), label=label)
    return root


def as_one_table(draw, root, parts, names):
    x, y = map(np.concatenate, zip(*parts.values(), strict=True))
    split = [name for name, (_, y) in parts.items() for _ in y]
    save_table(root / "d.parquet", **inputs(draw)(x), target=labels(draw, names)(y).tolist(), split=split)
    return root / "d.parquet"


def shuffled(draw, x, y):
    order = draw(st.permutations(range(len(y))))
    return x[order], y[order]


every_format = pytest.mark.parametrize("save", [as_folders, as_npz, as_parquet_files, as_one_table])


@every_format
@settings(max_examples=30)
@given(data=st.data())
def test_every_way_of_saving_gives_one_id(save, data):
    draw, other = data.draw, (255 - DATA.x_test, DATA.y_test)
    train, test = pick(draw, SPLIT_NAMES)
    parts = {train: shuffled(draw, *DATA[:2]), test: shuffled(draw, *DATA[2:])}
    parts |= dict.fromkeys(draw(st.sets(st.sampled_from([f"{train}_noisy", f"{test}_ood", "extra"]))), other)
    with tempfile.TemporaryDirectory() as root:
        assert describe(save(draw, Path(root), parts, pick(draw, CLASS_NAMES))).id == digest_of(DATA)


@every_format
@settings(max_examples=12)
@given(data=st.data())
def test_a_planted_ambiguity_is_refused(save, data):
    draw = data.draw
    train, test = pick(draw, SPLIT_NAMES)
    doubts = [
        (f"{train}_a", f"{train}_b", test),
        (train, f"{test}_a", f"{test}_b"),
        (train, "query"),
        ("first", "second"),
    ]
    names = pick(draw, doubts)
    parts = {name: DATA[2:] if number else DATA[:2] for number, name in enumerate(names)}
    with (
        tempfile.TemporaryDirectory() as root,
        pytest.raises(InputError, match=r"could be|may be|no x_train|has splits in|none of"),
    ):
        describe(save(draw, Path(root), parts, pick(draw, CLASS_NAMES)))
