"""Runs grouped into cells: rows that differ in nothing but the seed."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev

import pyarrow as pa

from raycl.component import Scalar
from raycl.record import Row
from raycl.spec import Cell
from raycl.sweep import Plan

# The order in which settings are tried as the columns that tell cells apart.
_FIRST = ("stream", "dataset", "phase", "method", "writer", "buffer_size")
# Settings whose values say what they are.
_NAMES = {"stream", "dataset", "method", "writer", "network", "optimizer"}
# The states of a run with no score.
GAPS = ("missing", "failed", "diverged")


@dataclass
class CellRuns:
    cell: Cell
    # By seed. A run that is not in the store has a row with only its status, "missing".
    rows: dict[int, Row] = field(default_factory=dict)

    @property
    def settings(self) -> Mapping[str, Scalar]:
        return self.cell.settings

    @property
    def reduction(self) -> str:
        """In what these runs depart from their paper; nothing if they are full."""
        return departed(self.settings, self.cell.departures)

    @property
    def done(self) -> dict[int, Row]:
        return {seed: row for seed, row in self.rows.items() if row["status"] == "done"}

    def count(self, status: str) -> int:
        return sum(row["status"] == status for row in self.rows.values())

    def values(self, column: str) -> list[float]:
        """A column, over the runs that are done and have it."""
        return [row[column] for row in self.done.values() if row[column] is not None]

    @property
    def notes(self) -> list[str]:
        """All that a reader must know beside this cell's mean."""
        counts = [(self.count(status), status) for status in GAPS]
        return [f"{n} {status}" for n, status in counts if n] + ["reduced"] * bool(self.reduction)


def cells(plan: Plan, stored: pa.Table) -> list[CellRuns]:
    wanted = {spec.id for spec in plan.specs}
    mask = pa.array([run_id in wanted for run_id in stored["run_id"].to_pylist()], pa.bool_())
    rows = {row["run_id"]: row for row in stored.filter(mask).to_pylist()}
    found: dict[str, CellRuns] = {}
    for spec in plan.specs:
        runs = found.setdefault(spec.cell.id, CellRuns(spec.cell))
        runs.rows[spec.seed] = rows.get(spec.id, {"status": "missing"})
    return list(found.values())


def telling_keys(settings: Sequence[Mapping[str, Scalar]], always: Collection[str] = ()) -> list[str]:
    """The method, those of `always`, and enough other settings to tell these cells apart."""
    keys = dict.fromkeys([*_FIRST, *(key for cell in settings for key in cell)])
    chosen = {"method", *always}
    labels = [tuple(map(cell.get, always)) for cell in settings]
    for key in keys:
        longer = [(*label, cell.get(key)) for label, cell in zip(labels, settings, strict=True)]
        if key == "method" or len(set(longer)) > len(set(labels)):
            chosen.add(key)
            labels = longer
    return [key for key in keys if key in chosen]


def varying(settings: Sequence[Mapping[str, Scalar]]) -> list[str]:
    """The settings that take several values among the cells that have them."""
    values: dict[str, set[Scalar]] = {}
    for cell in settings:
        for key, value in cell.items():
            values.setdefault(key, set()).add(value)
    return [key for key, taken in values.items() if len(taken) > 1]


def typed(value: Scalar) -> str:
    """A setting's value as a sweep file would give it."""
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def spelt(settings: Mapping[str, Scalar], keys: Iterable[str]) -> str:
    return ", ".join(f"{key}={typed(settings[key])}" for key in keys if key in settings)


def departed(settings: Mapping[str, Scalar], departures: Iterable[str]) -> str:
    """A cell with no features has no such setting, though that may be how it departs."""
    return spelt({"features": None, **settings}, departures)


def label(settings: Mapping[str, Scalar], keys: Iterable[str]) -> str:
    """A short name for a cell, such as "er, ring, lr=0.1"."""
    present = [key for key in keys if key in settings]
    return ", ".join(str(settings[key]) if key in _NAMES else spelt(settings, [key]) for key in present)


def mean_and_spread(values: Sequence[float], scale: float, digits: int) -> str:
    """The mean ± the standard deviation over seeds."""
    if not values:
        return "-"
    spread = f" ± {scale * stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{scale * fmean(values):.{digits}f}{spread}"
