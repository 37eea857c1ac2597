"""Parquet files to arrays."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from raycl.data import splits
from raycl.data.arrays import Raw, Reading
from raycl.data.images import Picture
from raycl.data.parquet import columns, labels, shards, values
from raycl.data.parquet.labels import Labelled
from raycl.data.parquet.values import opened
from raycl.data.tree import File
from raycl.errors import InputError

Rows = dict[str, list[tuple[File, np.ndarray | None]]]  # for each split, its files, and which rows if not all
_MOST_SPLITS = 8  # in a column that is known only by its values


def read_parquet(files: Sequence[File]) -> Reading:
    by_split = shards.by_split(files)
    # The choice by names alone finds the file whose columns count.
    names = [name for name in by_split if splits.role(name) == "train"] or by_split
    with opened(by_split[splits.choose(names, bool, "Parquet files").train][0]) as parquet:
        schema = parquet.schema_arrow
    inputs, label = columns.chosen(schema)
    column = _split_column(files, schema, label) if len(by_split) == 1 else None
    rows: Rows = {name: [(file, None) for file in by_split[name]] for name in by_split}
    rows = _by_column(files, column) if column else rows

    @functools.cache
    def labelled(name: str) -> list[Labelled]:
        if not splits.role(name):  # it may be a table of something else
            with opened(rows[name][0][0]) as parquet:
                if not {inputs, label} <= set(parquet.schema_arrow.names):
                    return []
        return [labels.read_labels(*part, label, splits.role(name) == "train") for part in rows[name]]

    def has_labels(name: str) -> bool:
        if not (found := any(len(part.y) for part in labelled(name))) and splits.role(name) == "train":
            raise InputError(f"no training row has a label in the column {label!r}")
        return found

    chosen = splits.choose(rows, has_labels, f"values of {column}" if column else "Parquet files")
    parts = [part for name in chosen.used for part in labelled(name) if len(part.y)]
    y, class_names = labels.joined(parts)
    count = sum(len(part.y) for part in labelled(chosen.train))

    def pictures() -> Iterator[Picture]:
        return (picture for part in parts for picture in values.pictures(part.file, inputs, part.rows))

    if encoded := columns.is_encoded(schema.field(inputs).type):
        raw = Raw.of_labels(y, count)
    else:
        raw = Raw.parted(values.numbers([(part.file, part.rows) for part in parts], inputs), y, count)
    skipped = sum(part.skipped for name in chosen.used for part in labelled(name))
    return Reading(
        raw,
        splits=chosen if len(rows) > 1 else None,
        columns=(inputs, label),
        class_names=class_names,
        pictures=pictures if encoded else None,
        left_out=(f"{skipped:,} rows with no label",) * bool(skipped),
        files=frozenset(file.path for file in files),
    )


def _split_column(files: Sequence[File], schema: pa.Schema, label: str) -> str | None:
    """The column called split, or else one of a few words, among them a training and a test split's names."""

    def holds_splits(field: pa.Field) -> bool:
        kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        if field.name == label or kind not in (pa.string(), pa.large_string()):
            return False
        found = _by_column(files, field.name, _MOST_SPLITS)
        roles = set(map(splits.role, found))
        return "train" in roles and not roles.isdisjoint(splits.FOR_TESTING)

    found = [name for name in schema.names if name.lower() == "split"]
    found = found or [field.name for field in schema if holds_splits(field)]
    if len(found) > 1:
        raise InputError(f"its splits could be in {found[0]} or {found[1]}. Name one column split")
    return found[0] if found else None


def _by_column(files: Sequence[File], column: str, most: int = 1000) -> Rows:
    """Empty if the column has more than `most` values."""
    found: Rows = {}
    spelling: dict[str, str] = {}  # Test and test are one split
    for file in files:
        with opened(file, column) as parquet:
            names = columns.class_names(parquet.schema_arrow).get(column, [])
            cells = parquet.read([column])[column].to_pylist()
        named = dict(enumerate(names))
        words = [str(named.get(cell, cell) if named else cell) for cell in cells]
        words = [spelling.setdefault(word.lower(), word) for word in words]
        if len(spelling) > most:
            return {}
        array = np.array(words)
        for word in dict.fromkeys(words):
            found.setdefault(word, []).append((file, np.flatnonzero(array == word)))
    return found
