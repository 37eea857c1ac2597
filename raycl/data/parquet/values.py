"""Reading one column of a file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from raycl.data.images import Picture
from raycl.data.limits import MAX_BYTES, past_the_limit
from raycl.data.parquet.columns import leaf
from raycl.data.tree import File
from raycl.errors import InputError


@contextmanager
def opened(file: File, *columns: str) -> Iterator[pq.ParquetFile]:
    try:
        # Or a row group, which may be the whole file, would be read at once.
        with pq.ParquetFile(file.path, buffer_size=2**20, pre_buffer=False) as parquet:
            if lacking := set(columns) - set(parquet.schema_arrow.names):
                raise InputError(f"{file.name} has no column {lacking.pop()!r}")
            yield parquet
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{file.name} is cut short or not Parquet ({str(error).strip()})") from None


def pictures(file: File, column: str, rows: np.ndarray) -> Iterator[Picture]:
    wanted = set(rows.tolist())
    with opened(file, column) as parquet:
        batches = parquet.iter_batches(64, columns=[column])
        for row, value in enumerate(value for batch in batches for value in batch[column].to_pylist()):
            if row in wanted:
                name = f"the image in row {row} of {file.name}"
                data = value.get("bytes") if isinstance(value, dict) else value
                if not isinstance(data, bytes):
                    raise InputError(f"{name} is not stored in the file. Save it with its bytes embedded")
                yield Picture(name, data)


def numbers(shards: Sequence[tuple[File, np.ndarray]], column: str) -> np.ndarray:
    size = sum(_bytes(file, column) for file in {file for file, _ in shards})
    if size > MAX_BYTES:
        raise InputError(past_the_limit(f"its column {column}", size))
    arrays = []
    for file, rows in shards:
        with opened(file, column) as parquet:
            values = parquet.read([column])[column]
            values = values if len(rows) == len(values) else values.take(rows)
            arrays += [dense(chunk, f"{column} of {file.name}") for chunk in values.chunks if len(chunk)]
    if len(shapes := sorted({array.shape[1:] for array in arrays})) > 1:
        raise InputError(f"the rows of {column} differ in shape: {shapes[0]} and {shapes[1]}")
    return np.concatenate(arrays)


def _bytes(file: File, column: str) -> int:
    with opened(file, column) as parquet:
        held, _ = leaf(parquet.schema_arrow.field(column).type)
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        chunks = (group.column(number) for group in groups for number in range(group.num_columns))
        count = sum(chunk.num_values for chunk in chunks if chunk.path_in_schema.startswith(f"{column}."))
        return int(count * held.bit_width // 8)


def dense(values: pa.Array, name: str) -> np.ndarray:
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
