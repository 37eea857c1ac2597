"""Runs grouped into cells: rows that differ in nothing but the seed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev

import pyarrow as pa

from raycl.component import Scalar
from raycl.record import Row
from raycl.spec import Cell
from raycl.sweep import Plan

# The order in which settings are tried as the columns that tell cells apart.
_FIRST = ("stream", "dataset", "phase", "method", "writer", "buffer_size")


@dataclass
class CellRuns:
    cell: Cell
    # By seed. A run that is not in the store has a row with only its status, "missing".
    rows: dict[int, Row] = field(default_factory=dict)

    def count(self, status: str) -> int:
        return sum(row["status"] == status for row in self.rows.values())

    def values(self, column: str) -> list[float]:
        """A column, over the runs that are done and have it."""
        return [
            row[column] for row in self.rows.values() if row["status"] == "done" and row[column] is not None
        ]

    @property
    def notes(self) -> list[str]:
        """All that a reader must know beside this cell's mean."""
        counts = [(self.count(status), status) for status in ("missing", "failed", "diverged")]
        return [f"{n} {status}" for n, status in counts if n] + ["reduced"] * bool(self.cell.departures)


def cells(plan: Plan, stored: pa.Table) -> list[CellRuns]:
    wanted = {spec.id for spec in plan.specs}
    mask = pa.array([run_id in wanted for run_id in stored["run_id"].to_pylist()], pa.bool_())
    rows = {row["run_id"]: row for row in stored.filter(mask).to_pylist()}
    found: dict[str, CellRuns] = {}
    for spec in plan.specs:
        runs = found.setdefault(spec.cell.id, CellRuns(spec.cell))
        runs.rows[spec.seed] = rows.get(spec.id, {"status": "missing"})
    return list(found.values())


def telling_keys(settings: Sequence[Mapping[str, Scalar]]) -> list[str]:
    """The method, and enough other settings to tell these cells apart."""
    keys = dict.fromkeys([*_FIRST, *(key for cell in settings for key in cell)])
    chosen: list[str] = []
    labels: list[tuple[Scalar, ...]] = [()] * len(settings)
    for key in keys:
        longer = [(*label, cell.get(key)) for label, cell in zip(labels, settings, strict=True)]
        if key == "method" or len(set(longer)) > len(set(labels)):
            chosen.append(key)
            labels = longer
    return chosen


def mean_and_spread(values: Sequence[float], scale: float, digits: int) -> str:
    """The mean ± the standard deviation over seeds."""
    if not values:
        return "-"
    spread = f" ± {scale * stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{scale * fmean(values):.{digits}f}{spread}"
