"""Parquet files, laid out as Hugging Face data sets save them."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from raycl.data.arrays import MAX_BYTES, Raw, past_the_limit
from raycl.data.folders import File, split_named, split_of
from raycl.data.images import Picture, read_images
from raycl.errors import InputError

# The first of these that a file has is taken. Failing that, the only column of a fitting type.
INPUT_NAMES = ("image", "img", "x", "pixel_values", "features", "embedding")
LABEL_NAMES = ("label", "labels", "fine_label", "class", "target", "y", "category")


def read_parquet(files: Sequence[File], side: int | None) -> tuple[Raw, bool]:
    """The data, and whether it was encoded images."""
    by_split = _by_split(files)
    with _opened(by_split["train"][0]) as first:
        schema = first.schema_arrow
    class_labels = _class_labels(schema)
    inputs = _column(schema, "inputs", INPUT_NAMES, [f.name for f in schema if _holds_inputs(f.type)])
    others = [field.name for field in schema if _holds_labels(field.type) and field.name != "split"]
    label = _column(schema, "labels", LABEL_NAMES, others, class_labels)

    # For each split, its files with the rows to take from them and those rows' labels.
    found: dict[str, list[tuple[File, np.ndarray, np.ndarray]]] = {"train": [], "test": [], "validation": []}
    for split in by_split:
        for file in by_split[split]:
            for name, rows, y in _labelled(file, split, label, label in class_labels, len(by_split) == 1):
                found[name].append((file, rows, y))
    if not found["train"]:
        raise InputError(f"no training row has a label in the column {label!r}")
    shards = found["train"] + (found["test"] or found["validation"])
    y = np.concatenate([y for *_, y in shards])

    def pictures() -> Iterator[Picture]:
        return (picture for file, rows, _ in shards for picture in _pictures(file, inputs, rows))

    encoded = _is_encoded(schema.field(inputs).type)
    x = read_images(pictures, len(y), side) if encoded else _numbers([s[:2] for s in shards], inputs)
    count = sum(len(rows) for _, rows, _ in found["train"])
    return Raw(x, y) if count == len(y) else Raw(x[:count], y[:count], x[count:], y[count:]), encoded


@contextmanager
def _opened(file: File, *columns: str) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(file.path) as parquet:
            if lacking := set(columns) - set(parquet.schema_arrow.names):
                raise InputError(f"{_name(file)} has no column {lacking.pop()!r}")
            yield parquet
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{_name(file)} is cut short or not Parquet ({str(error).strip()})") from None


def _name(file: File) -> str:
    return "/".join(file.parts)


def _by_split(files: Sequence[File]) -> dict[str, list[File]]:
    """By the split in each file's name or folder. If none has one, or there is one file, all are training."""
    named = {file: split_of(file) for file in files}
    if len(files) == 1 or not any(named.values()):
        named = dict.fromkeys(files, "train")
    splits: dict[str, list[File]] = {}
    for file, split in named.items():
        if split:
            splits.setdefault(split, []).append(file)
    if "train" not in splits:
        raise InputError(f"none of its Parquet files, such as {_name(files[0])}, is named as training data")
    for split, shards in splits.items():
        places = sorted({"/".join(file.parts[:-1]) or "." for file in shards})
        if len(places) > 1:
            raise InputError(f"it has {split} files in both {places[0]} and {places[1]}. Give one folder")
    return splits


def refuse_missing_shards(files: Sequence[File]) -> None:
    """A download that stopped half way would otherwise pass for a smaller data set."""
    have: dict[tuple[str, int], int] = {}
    for file in files:
        if match := re.match(r"(.*)-\d+-of-(\d+)", _name(file)):
            key = match[1], int(match[2])
            have[key] = have.get(key, 0) + 1
    for (name, expected), count in have.items():
        if count != expected:
            raise InputError(f"{name} should have {expected} Parquet files, and has {count}")


def _class_labels(schema: pa.Schema) -> list[str]:
    """The columns that Hugging Face's metadata marks as classes."""
    info = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {})
    features = info.get("features") or {}
    return [name for name, kind in features.items() if isinstance(kind, dict) and "names" in kind]


def _column(
    schema: pa.Schema, role: str, names: Sequence[str], fitting: Sequence[str], marked: Sequence[str] = ()
) -> str:
    choices = [column for name in names for column in fitting if column.lower() == name][:1]
    choices = choices or [column for column in fitting if column in marked] or list(fitting)
    if len(choices) == 1:
        return choices[0]
    kind = "images or lists of numbers" if role == "inputs" else "one number or word a row"
    cause = f"could be in {' or '.join(choices[:6])}" if choices else f"need a column of {kind}"
    raise InputError(
        f"its {role} {cause}. Name it {names[0]}; the columns are {', '.join(schema.names[:20])}"
    )


def _is_encoded(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _holds_inputs(kind: pa.DataType) -> bool:
    leaf, depth = _leaf(kind)
    return _is_encoded(kind) or (depth > 0 and pa.types.is_primitive(leaf))


def _holds_labels(kind: pa.DataType) -> bool:
    return not (_is_encoded(kind) or kind.num_fields or isinstance(kind, pa.BaseExtensionType))


def _leaf(kind: pa.DataType) -> tuple[pa.DataType, int]:
    """What nested lists hold, and how deep."""
    kind, depth = getattr(kind, "storage_type", kind), 0
    while kind.num_fields and hasattr(kind, "value_type"):
        kind, depth = kind.value_type, depth + 1
    return kind, depth


def _labelled(
    file: File, split: str, label: str, marked: bool, unsplit: bool
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """A file's splits, each with its labelled rows' numbers and their labels."""
    with _opened(file, label) as parquet:
        own_splits = unsplit and "split" in parquet.schema_arrow.names
        table = parquet.read([label, *["split"] * own_splits])
    values = np.array(table[label].to_pylist(), object)
    missing = np.equal(values, None)  # type: ignore[call-overload]
    names = np.full(len(values), split, object)
    if own_splits:
        words = table["split"].to_pylist()
        meant = {word: split_named(str(word)) for word in set(words)}
        names = np.array([meant[word] for word in words], object)
    for name in filter(None, dict.fromkeys(names)):
        rows = np.flatnonzero(names == name)
        # Hugging Face labels a row -1 when its class is withheld. Elsewhere, -1 may be a class.
        withheld = missing[rows] | (values[rows] == -1)
        if marked or (withheld.all() and name != "train"):
            rows = rows[~withheld]
        elif missing[rows].any():
            raise InputError(f"row {rows[missing[rows]][0]} of {_name(file)} has no {label}")
        if len(rows):
            yield name, rows, np.array(values[rows].tolist())


def _pictures(file: File, column: str, rows: np.ndarray) -> Iterator[Picture]:
    wanted = set(rows.tolist())
    with _opened(file, column) as parquet:
        batches = parquet.iter_batches(256, columns=[column])
        for row, value in enumerate(value for batch in batches for value in batch[column].to_pylist()):
            if row in wanted:
                name = f"the image in row {row} of {_name(file)}"
                data = value.get("bytes") if isinstance(value, dict) else value
                if not isinstance(data, bytes):
                    raise InputError(f"{name} is not stored in the file. Save it with its bytes embedded")
                yield Picture(name, data)


def _numbers(shards: Sequence[tuple[File, np.ndarray]], column: str) -> np.ndarray:
    size = sum(_bytes(file, column) for file in {file for file, _ in shards})
    if size > MAX_BYTES:
        raise InputError(past_the_limit(f"its column {column}", size))
    arrays = []
    for file, rows in shards:
        with _opened(file, column) as parquet:
            values = parquet.read([column])[column]
            values = values if len(rows) == len(values) else values.take(rows)
            arrays += [_dense(chunk, f"{column} of {_name(file)}") for chunk in values.chunks if len(chunk)]
    if len(shapes := sorted({array.shape[1:] for array in arrays})) > 1:
        raise InputError(f"the rows of {column} differ in shape: {shapes[0]} and {shapes[1]}")
    return np.concatenate(arrays)


def _bytes(file: File, column: str) -> int:
    with _opened(file, column) as parquet:
        leaf, _ = _leaf(parquet.schema_arrow.field(column).type)
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        chunks = (group.column(number) for group in groups for number in range(group.num_columns))
        count = sum(chunk.num_values for chunk in chunks if chunk.path_in_schema.startswith(f"{column}."))
        return int(count * leaf.bit_width // 8)


def _dense(values: pa.Array, name: str) -> np.ndarray:
    if isinstance(values, pa.FixedShapeTensorArray):
        return np.asarray(values.to_numpy_ndarray())
    values = getattr(values, "storage", values)
    shape = [len(values)]
    while not values.null_count and values.type.num_fields:
        lengths = pc.unique(pc.list_value_length(values)).to_pylist() or [0]
        if len(lengths) > 1:
            raise InputError(f"the lists in {name} differ in length: {lengths[0]} and {lengths[1]}")
        shape.append(lengths[0])
        values = values.flatten()
    if values.null_count:
        raise InputError(f"{name} has missing values")
    return np.asarray(values.to_numpy(zero_copy_only=False)).reshape(shape)
