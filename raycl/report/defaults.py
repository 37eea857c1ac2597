"""The settings in which cells depart from their defaults. A table shows every one."""

import dataclasses
import functools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from raycl.component import Component
from raycl.report.cells import departed
from raycl.spec import Cell
from raycl.streams.base import task_sizes
from raycl.sweep.settings import REGISTRIES, SIZE_KEYS, defaults_of, parts_of

# These say what problem was solved, so they are shown even at their defaults.
_PROBLEM = ("stream", "dataset", "features", "tasks")


class ShownSettings(NamedTuple):
    columns: list[str]
    shared: str  # those that are equal in every row, such as "stream=split, epochs=5"


def shown_settings(cells: Sequence[Cell], keys: Sequence[str], given: Collection[str] = ()) -> ShownSettings:
    """The columns `keys`, and each other setting that some cell has changed: as a column, or said once.

    `given` are the settings that the sweep names, which decide how the memory's size is put.
    """
    settings = [cell.settings for cell in cells]
    changed = dict.fromkeys(key for cell in cells for key in changed_settings(cell))
    if changed.keys() & SIZE_KEYS:
        size = _size_key(cells, (SIZE_KEYS & {*keys}, SIZE_KEYS & {*given}, SIZE_KEYS & changed.keys()))
        changed = dict.fromkeys(size if key in SIZE_KEYS else key for key in changed)
    equal = [
        key for key in {**dict.fromkeys(_PROBLEM), **changed} if len({s.get(key) for s in settings}) == 1
    ]
    said = [key for key in equal if key not in keys and (key in changed or key in settings[0])]
    columns = [*keys, *(key for key in changed if key not in equal and key not in keys)]
    return ShownSettings(columns, departed(settings[0], said))


def changed_settings(cell: Cell) -> list[str]:
    """The settings in which a cell is not what its stream and method alone would give."""
    classes = tuple((kind, type(part)) for kind, part in cell.parts.items())
    usual = dict(_usual(classes, cell.replay and cell.replay.buffer_size))  # type: ignore[arg-type]
    # By default a run takes all the tasks that its data gives.
    uncut = dataclasses.replace(cell.stream, tasks=usual["tasks"])
    usual["tasks"] = len(task_sizes(uncut, cell.source))
    if cell.source.features:
        usual["resize"] = usual["resize"] or cell.source.features.own_size
    # Either measure of the memory follows from the other.
    follows = "buffer_size" if usual.get("per_class") else "per_class"
    settings = {"features": None} | cell.settings
    return [key for key, value in settings.items() if key != follows and value != usual.get(key)]


@functools.lru_cache(maxsize=1024)
def _usual(classes: tuple[tuple[str, type[Component]], ...], slots: int | None) -> dict[str, Any]:
    """The default of each setting of some parts, and of the choice of those parts."""
    defaults, usual = defaults_of(dict(classes), slots), {}
    for kind, cls in classes:
        chosen = kind in defaults and REGISTRIES[kind].get(str(defaults[kind].raw))
        usual[kind] = chosen.name if chosen else cls.name
    for part in sorted(parts_of(dict(classes), defaults).values(), key=lambda part: not part.is_built_in()):
        usual |= dataclasses.asdict(part)
    return usual


def _size_key(cells: Sequence[Cell], choices: Sequence[set[str]]) -> str:
    """One measure of the memory is enough: the first that there is a reason for, if every memory has it."""
    whole = all(cell.replay.per_class for cell in cells if cell.replay)
    return "per_class" if whole and next(filter(None, choices)) == {"per_class"} else "buffer_size"
