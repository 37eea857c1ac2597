"""Frozen networks that turn images into features."""

from raycl.data.backbones.base import Backbone, Features, backbone
from raycl.data.backbones.names import find

__all__ = ["Backbone", "Features", "backbone", "find"]
