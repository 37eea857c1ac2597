"""Where raycl keeps its caches, and how it writes a local file."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import platformdirs

DEFAULT_STORE = "raycl-results"


def home() -> Path:
    """The folder of data sets, features and checkpoints on this machine."""
    return Path(os.environ.get("RAYCL_HOME") or platformdirs.user_cache_dir("raycl")).expanduser().resolve()


def stem(name: str) -> str:
    """A sweep's name, made fit for a file's."""
    return re.sub(r"[^\w-]+", "-", name)[:50].strip("-") or "sweep"


@contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """Write a file that appears whole or not at all. Readers of Parquet folders skip the dotted draft."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
