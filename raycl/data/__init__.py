"""Data sets: reading them, knowing them by content, and keeping them on this machine."""

from raycl.data.arrays import Arrays, DataInfo
from raycl.data.batch import Batch
from raycl.data.source import Source

__all__ = ["Arrays", "Batch", "DataInfo", "Source"]
