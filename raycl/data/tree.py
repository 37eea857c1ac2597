"""The files under a folder, through symbolic links."""

import errno
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from raycl.errors import InputError

BROKEN, LOOP, EMPTY = "a broken link", "a link that loops", "an empty folder"
_MOST_VISITS = 16  # of one folder. n folders that link to each other are reached in about n! ways


class File(NamedTuple):
    parts: tuple[str, ...]  # below the folder that was walked
    path: str
    flaw: str = ""  # BROKEN, LOOP or EMPTY, if there is nothing here to read

    @property
    def name(self) -> str:
        return "/".join(self.parts)

    def below(self, levels: int = 1) -> "File":
        return File(self.parts[levels:], self.path)


def walk(root: Path) -> list[File]:
    """In order. Hidden files and tools' own folders are left out."""
    visits: Counter[Path] = Counter()

    def inside(folder: str, parts: tuple[str, ...], above: tuple[Path, ...]) -> Iterator[File]:
        real = Path(folder).resolve()
        if any(earlier.is_relative_to(real) for earlier in above):
            yield File(parts, folder, LOOP)
            return
        visits[real] += 1
        if visits[real] > _MOST_VISITS:
            raise InputError(f"links lead to {real} again and again, as {'/'.join(parts)} does. Remove them")
        entries = [entry for entry in os.scandir(folder) if not _is_ignored(entry.name)]
        if parts and not entries:
            yield File(parts, folder, EMPTY)
        for entry in sorted(entries, key=lambda entry: entry.name):
            flaw = _flaw(entry) if entry.is_symlink() else ""
            if not flaw and entry.is_dir():
                yield from inside(entry.path, (*parts, entry.name), (*above, real))
            else:
                yield File((*parts, entry.name), entry.path, flaw)

    return list(inside(str(root), (), ()))


def refuse_aliases(files: Sequence[File]) -> None:
    """A folder that is reached twice would give its rows twice, perhaps with two labels."""
    seen: dict[Path, str] = {}
    for folder in dict.fromkeys(file.path.rpartition(os.sep)[0] for file in files):
        if (first := seen.setdefault(Path(folder).resolve(), folder)) != folder:
            raise InputError(f"{first} and {folder} are one folder, through a link. Remove the link")


def _is_ignored(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "__pycache__")


def _flaw(link: os.DirEntry[str]) -> str:
    try:
        link.stat()
    except OSError as error:
        return LOOP if error.errno == errno.ELOOP else BROKEN
    return ""
