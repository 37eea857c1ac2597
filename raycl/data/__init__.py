"""Data sets: reading them, knowing them by content, and keeping them on this machine."""

from raycl.data.arrays import Arrays, DataInfo
from raycl.data.backbones import Backbone, backbone
from raycl.data.batch import Batch
from raycl.data.source import Source

__all__ = ["Arrays", "Backbone", "Batch", "DataInfo", "Source", "backbone"]
