"""Tables of runs: as Parquet, and with one row for each run."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raycl.record import Row
from raycl.store.schema import REQUIRED, SCHEMA
from raycl.store.text import readable, valid


def table_of(new: Sequence[Row]) -> pa.Table:
    """No text can keep rows out of a store. What identifies a run is never cut."""
    fit = [
        {
            name: (valid if name in REQUIRED else readable)(value) if isinstance(value, str) else value
            for name, value in row.items()
        }
        for row in new
    ]
    return pa.Table.from_pylist(fit, SCHEMA)


def encoded(table: pa.Table) -> bytes:
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer, compression="zstd", write_page_checksum=True)
    return bytes(buffer.getvalue())


def decoded(data: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True).read(use_threads=False)


def joined(tables: list[pa.Table]) -> pa.Table:
    """A column that only some of the tables have is null in the others. None is dropped."""
    return pa.concat_tables([SCHEMA.empty_table(), *tables], promote_options="default")


def fits(table: pa.Table) -> bool:
    """Whether it holds runs. It may lack columns that were added later, or have some of a newer raycl's."""
    own = dict(zip(table.schema.names, table.schema.types, strict=True))
    return all(
        own.get(field.name, None if field.name in REQUIRED else field.type) == field.type for field in SCHEMA
    )


def best(table: pa.Table) -> np.ndarray:
    """A mask of each run's row: its earliest result, or else its latest failure. Of equals, the first."""
    failed = table["status"].to_numpy() == "failed"
    time = table["finished_at"].to_numpy().astype(np.int64)
    order = np.lexsort((np.where(failed, -time, time), failed))
    mask = np.zeros(len(table), bool)
    mask[order[np.unique(_numbered(table)[order], return_index=True)[1]]] = True
    return mask


def repeated(table: pa.Table) -> np.ndarray:
    """A mask of the rows whose run has another."""
    numbers = _numbered(table)
    return np.bincount(numbers)[numbers] > 1


def _numbered(table: pa.Table) -> np.ndarray:
    return table["run_id"].combine_chunks().dictionary_encode().indices.to_numpy()
