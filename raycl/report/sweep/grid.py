"""A sweep's cells, with the settings that tell them apart."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from raycl.grouping import groups
from raycl.record import Row
from raycl.report.cells import CellRuns, telling_keys, varying
from raycl.report.defaults import changed_settings, shown_settings
from raycl.sweep import Sweep
from raycl.sweep.settings import SIZE_KEYS


class Grid:
    def __init__(self, sweep: Sweep, cells: Sequence[CellRuns], spread: str) -> None:
        self.spread = spread  # one of `statistics.SPREADS`
        self.streams = by_stream(cells)
        self.cells = [runs for stream in self.streams for runs in stream]
        self.settings = [runs.settings for runs in self.cells]
        given = {key for entry in sweep.entries for key in entry.given}
        given |= {key for entry in sweep.entries for point, _ in entry.candidates for key in point}
        if given.issuperset(SIZE_KEYS):
            given.remove("per_class")  # only some sizes are a whole number a class
        # A setting that the sweep varies is shown even where the method alone would tell the cells apart.
        self.keys = telling_keys(self.settings, given.intersection(varying(self.settings)))
        # A table also shows each setting that is not at its default.
        self.shown = shown_settings([runs.cell for runs in self.cells], self.keys, given)

    @cached_property
    def of_streams(self) -> set[str]:
        """The settings that belong to a stream."""
        return {"stream", *(key for first, *_ in self.streams for key in first.cell.stream.settings())}

    @cached_property
    def stream_keys(self) -> list[str]:
        return [key for key in self.keys if key in self.of_streams]

    @cached_property
    def method_keys(self) -> list[str]:
        return without(self.keys, self.stream_keys)

    @cached_property
    def naming_keys(self) -> list[str]:
        return fewest(self.cells, self.keys)

    def stream_name(self, runs: CellRuns) -> str:
        return runs.label(key for key in self.shown.columns if key in self.of_streams)

    def name(self, runs: CellRuns) -> str:
        """Among the cells of its stream, with each setting that it has changed and some others have not."""
        keys = {*self.naming_keys, *changed_settings(runs.cell)}
        if keys & SIZE_KEYS and SIZE_KEYS.isdisjoint(self.naming_keys):
            keys |= SIZE_KEYS  # the table has chosen one
        own = [key for key in self.shown.columns if key in keys and key not in self.of_streams]
        return runs.marked(runs.label(own))

    def numeric_axes(self) -> list[str]:
        def is_numeric(key: str) -> bool:
            values = {settings.get(key) for settings in self.settings} - {None}
            return len(values) > 1 and all(type(value) in (int, float) for value in values)

        return list(filter(is_numeric, self.keys))


def by_stream(cells: Sequence[CellRuns]) -> list[list[CellRuns]]:
    """Cells of one stream face the same tasks, so they can be compared and drawn together."""
    return groups(cells, lambda runs: (runs.cell.stream, runs.cell.source.id))


def fewest(cells: Sequence[CellRuns], keys: Sequence[str]) -> list[str]:
    """Enough of some keys to tell cells apart: a table has room for more than a legend."""
    return telling_keys([{key: runs.settings.get(key) for key in keys} for runs in cells])


def with_settings(runs: CellRuns, keys: Iterable[str], record: Row) -> Row:
    """A line of CSV, after its cell's settings. A plug-in's setting may be named like one of its columns."""
    return {f"setting_{key}" if key in record else key: runs.settings.get(key) for key in keys} | record


def without(keys: Iterable[str], dropped: Iterable[str]) -> list[str]:
    """Dropping either measure of the memory drops both."""
    gone = set(dropped)
    return [
        key for key in keys if key not in gone and not (key in SIZE_KEYS and gone.intersection(SIZE_KEYS))
    ]
