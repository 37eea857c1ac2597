"""Tables of runs: as Parquet, and with one row for each run."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raycl.store.schema import SCHEMA


def encoded(table: pa.Table) -> bytes:
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer, compression="zstd", write_page_checksum=True)
    return bytes(buffer.getvalue())


def decoded(data: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True).read(use_threads=False)


def joined(tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables) if tables else SCHEMA.empty_table()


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
