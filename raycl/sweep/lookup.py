"""Where a sweep's names and paths lead."""

from pathlib import Path

from raycl.data import DataInfo, features, source
from raycl.sweep.document import Value


class Lookup:
    """On this machine. A submitted job has one that repeats what the laptop's found."""

    def parts(self, dataset: str, folder: Path) -> tuple[DataInfo, ...]:
        return source.find_parts(dataset, folder)

    def path(self, value: Value, key: str) -> Path:
        return value.path(key)

    def weights_id(self, file: Path) -> str:
        return features.weights_id(file)
