"""Parquet files, laid out as Hugging Face data sets save them."""

from raycl.data.parquet.columns import INPUT_NAMES, LABEL_NAMES
from raycl.data.parquet.reader import read_parquet

__all__ = ["INPUT_NAMES", "LABEL_NAMES", "read_parquet"]
