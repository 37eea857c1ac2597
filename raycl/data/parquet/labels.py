"""Labels, with one meaning in every file."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raycl.data.arrays import one_a_row
from raycl.data.parquet import columns
from raycl.data.parquet.values import dense, opened
from raycl.data.tree import File
from raycl.errors import InputError


class Labelled(NamedTuple):
    """The rows that a split takes from one file."""

    file: File
    rows: np.ndarray
    y: np.ndarray
    names: list[str] | None  # that the file gives to the numbers in y
    skipped: int  # rows with no label


def read_labels(file: File, rows: np.ndarray | None, column: str, training: bool) -> Labelled:
    """Of some rows, or of all."""
    with opened(file, column) as parquet:
        names = columns.class_names(parquet.schema_arrow).get(column)
        values = parquet.read([column])[column].combine_chunks()
    rows = np.arange(len(values)) if rows is None else rows
    values = values.take(rows)
    missing = values.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
    y = _plain(values.filter(~missing), f"{column} of {file.name}")
    # Hugging Face labels a row -1 when its class is withheld. Elsewhere, -1 may be a class.
    withheld = y == -1
    if names or (withheld.all() and not training):
        kept = rows[~missing][~withheld]
        return Labelled(file, kept, y[~withheld], names, len(rows) - len(kept))
    if missing.any():
        raise InputError(f"row {rows[missing][0]} of {file.name} has no {column}")
    return Labelled(file, rows, y, None, 0)


def joined(parts: Sequence[Labelled]) -> tuple[np.ndarray, list[str]]:
    """All labels, and any names of their numbers. Files that number classes differently follow the first."""
    first = parts[0]
    text = [part.y.dtype.kind in "US" for part in parts]
    if not any(text) and all(part.names in (None, first.names) for part in parts):
        return np.concatenate([part.y for part in parts]), first.names or []
    unnamed = [part for part, is_text in zip(parts, text, strict=True) if not (is_text or part.names)]
    if unnamed and not any(text) and len({tuple(part.names) for part in parts if part.names}) == 1:
        return np.concatenate([part.y for part in parts]), []
    if unnamed:
        raise InputError(
            f"the labels of {unnamed[0].file.name} are numbers with no names to match others' by"
        )
    y = np.concatenate(
        [part.y if is_text else _named(part) for part, is_text in zip(parts, text, strict=True)]
    )
    if not first.names:
        return y, []
    found, inverse = np.unique(y.astype(str), return_inverse=True)
    numbers = {name: number for number, name in enumerate(dict.fromkeys([*first.names, *found.tolist()]))}
    return np.array([numbers[name] for name in found.tolist()])[inverse], list(numbers)


def _named(part: Labelled) -> np.ndarray:
    names = part.names or []
    if len(set(names)) < len(names) or not np.isin(part.y, range(len(names))).all():
        raise InputError(
            f"its files name their classes differently, and {part.file.name} lacks one name for each label"
        )
    return np.array(names)[part.y.astype(np.int64)]


def _plain(values: pa.Array, name: str) -> np.ndarray:
    """One label a row, from numbers, words, lists of one, or one-hot lists."""
    if not len(values):
        return np.empty(0, np.int64)
    listed = columns.leaf(values.type)[1] > 0 and not pa.types.is_struct(columns.leaf(values.type)[0])
    y = one_a_row(np.array(dense(values, name).tolist() if listed else values.to_pylist()))
    if y.ndim != 1 or y.dtype.kind not in "buifUS":
        raise InputError(f"{name} holds {values.type}, and not one number, word or one-hot list a row")
    return y
