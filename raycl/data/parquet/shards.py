"""Which files make up which split."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from raycl.data.splits import is_plain_train, listed, role
from raycl.data.tree import File
from raycl.errors import InputError

_COUNTED = re.compile(r"(.*)-\d+-of-(\d+)")
_HASH = re.compile(r"(?<![a-z\d])[\da-f]{8,}(-[\da-f]{4,})*(?![a-z\d])")


def by_split(files: Sequence[File]) -> dict[str, list[File]]:
    """By the name of each file, or else of its folder. Files that name no split are all for training."""
    if len(files) == 1:
        return {"train": list(files)}
    while len({file.parts[0] for file in files}) == 1:
        files = [file.below() for file in files]
    found: dict[str, list[File]] = {}
    named_by_file = []
    for file in files:
        folder = "/".join(file.parts[:-1])
        if role(folder) and role(file.parts[-1]) in (None, "extra"):
            found.setdefault(folder, []).append(file)
        else:
            named_by_file.append(file)
    for name, shards in _series(named_by_file):
        if (first := found.setdefault(name, shards)) is not shards:
            raise InputError(f"{first[0].name} and {shards[0].name} may or may not be one split. Rename one")
    if not any(map(role, found)):
        flat = all(len(file.parts) == 1 for file in files)
        if len(found) == 1 or (flat and is_plain_train(Path(files[0].path).parent.name)):
            return {"train": list(files)}
        raise InputError(
            f"its Parquet files ({listed(list(found))}) could be splits, or parts of one. "
            "Name splits train and test, or put parts in a folder called train"
        )
    above = (name.split("/")[:-1] for name in found if role(name) == "train")
    places = sorted({"/".join(folder for folder in folders if not role(folder)) or "." for folders in above})
    if len(places) > 1:
        raise InputError(f"it has train files in both {places[0]} and {places[1]}. Give one folder")
    return found


def refuse_missing(files: Sequence[File]) -> None:
    """A download that stopped half way would otherwise pass for a smaller data set."""
    for (name, expected), shards in _counted(files).items():
        if len(shards) != expected:
            raise InputError(f"{name} should have {expected} Parquet files, and has {len(shards)}")


def _counted(files: Sequence[File]) -> dict[tuple[str, int], list[File]]:
    found: dict[tuple[str, int], list[File]] = {}
    for file in files:
        if match := _COUNTED.match(file.name):
            found.setdefault((match[1], int(match[2])), []).append(file)
    return found


def _series(files: Sequence[File]) -> Iterator[tuple[str, list[File]]]:
    """Files whose names differ only in a hash, or in a number that counts from 0 or 1, with the rest."""
    yield from ((name, shards) for (name, _), shards in _counted(files).items())
    alike: dict[tuple[str, ...], dict[File, list[str]]] = {}
    for file in files:
        if not _COUNTED.match(file.name):
            # Text and numbers, in turn. Numbers in the folder's name do not count shards.
            pieces = re.split(r"(\d+)", _HASH.sub("", file.parts[-1].rpartition(".")[0]))
            pieces[0] = "/".join([*file.parts[:-1], pieces[0]])
            alike.setdefault(tuple(pieces[::2]), {})[file] = pieces
    for group in alike.values():
        first, *_ = names = list(group.values())
        counts = [list(range(start, start + len(names))) for start in (0, 1)]
        at = [at for at in range(1, len(first), 2) if sorted(int(name[at]) for name in names) in counts]
        if at or all(name == first for name in names):
            rest = (piece for place, piece in enumerate(first) if place not in at[-1:])
            yield "".join(rest).strip("-_. /") or ".", list(group)
        else:
            yield from (("".join(name), [file]) for file, name in group.items())
