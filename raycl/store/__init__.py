"""Results as Parquet, in a folder or a bucket. docs/store.md gives the format."""

from raycl.store.store import Store, StoreError

__all__ = ["Store", "StoreError"]
