"""Where raycl keeps its caches, and how it writes local files so that a kill leaves nothing for long."""

import os
import re
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs

from raycl.errors import InputError

DEFAULT_STORE = "raycl-results"
# The names that `atomic` and `scratch` give, and those of their locks.
_TEMPORARY = re.compile(r"(\.[0-9a-f]{32}\.part|raycl-[0-9a-f]{8}\.tmp)(?:\.lock)?")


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
    with _in_use(path.with_name(f".{secrets.token_hex(16)}.part")) as draft:
        try:
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def scratch(parent: str | None = None) -> Iterator[Path]:
    """A private temporary folder. After an unforeseen error it stays until the next is made beside it."""
    folder = Path(parent or tempfile.gettempdir()).absolute() / f"raycl-{secrets.token_hex(4)}.tmp"
    with _in_use(folder):
        try:
            folder.mkdir(0o700, parents=True)
        except OSError as error:
            raise InputError(f"cannot make a temporary folder in {folder.parent}: {error.strerror}") from None
        keep = False
        try:
            yield folder
        except Exception as error:
            keep = not isinstance(error, InputError)
            raise
        finally:
            if not keep:
                shutil.rmtree(folder, ignore_errors=True)


def remove_abandoned(*folders: Path) -> None:
    """Remove the drafts and scratch folders of processes that were killed. Those in use hold their locks."""
    for folder in folders:
        names = []
        with suppress(OSError):
            names = os.listdir(folder)  # noqa: PTH208 (this runs for every write, and a Path a file is slow)
        for path in {folder / found[1] for found in map(_TEMPORARY.fullmatch, names) if found}:
            with suppress(OSError):
                # A new lock that has nothing to guard yet may be just about to be taken.
                if path.exists() or time.time() - _lock_file(path).stat().st_mtime > 60:
                    with _locked(path, wait=False):
                        shutil.rmtree(path) if path.is_dir() else path.unlink()


def tidy_home() -> None:
    """Remove abandoned drafts from the folders of the cache, where they can be large."""
    patterns = ("checkpoints", "data", "features/*", "held/*/runs")
    remove_abandoned(*(folder for pattern in patterns for folder in home().glob(pattern)))


@contextmanager
def _in_use(path: Path) -> Iterator[Path]:
    """Keep `remove_abandoned` away from a path that is about to be made, and tidy its folder first."""
    remove_abandoned(path.parent)
    with ExitStack() as held:
        with suppress(OSError):  # on a file system without locks, nobody can take one to remove it either
            held.enter_context(_locked(path, wait=True))
        yield path


@contextmanager
def _locked(path: Path, wait: bool) -> Iterator[None]:
    """The system frees a lock when its process dies, however it dies."""
    from filelock import FileLock

    with ExitStack() as after, FileLock(_lock_file(path), timeout=-1 if wait else 0):
        after.callback(_lock_file(path).unlink, missing_ok=True)
        yield


def _lock_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.lock")
