"""Where a sweep's names and paths lead."""

from pathlib import Path

from raycl.data import Backbone, DataInfo, source
from raycl.data.backbones import Features
from raycl.data.images import Use
from raycl.sweep.document import Value


class Lookup:
    """On this machine. A submitted job has one that repeats what the laptop's found."""

    def parts(self, dataset: str, folder: Path, use: Use) -> tuple[DataInfo, ...]:
        return source.find_parts(dataset, folder, use)

    def path(self, value: Value, key: str) -> Path:
        return value.path(key)

    def features(self, backbone: Backbone, file: Path | None, size: int | None) -> Features:
        return backbone.describe(file, size)
