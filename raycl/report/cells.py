"""Runs grouped into cells: rows that differ in nothing but the seed."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, stdev
from typing import cast

import pyarrow as pa

from raycl.component import Component, Scalar, fold
from raycl.errors import InputError
from raycl.methods import method
from raycl.record import Row
from raycl.report import fairness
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
    printed_name: str = field(default="", kw_only=True)  # of its method, if not as a sweep file gives it

    @property
    def settings(self) -> Mapping[str, Scalar]:
        return self.cell.settings

    @property
    def method_name(self) -> str:
        return self.printed_name or self.cell.method.name

    @property
    def shown_settings(self) -> Mapping[str, Scalar]:
        return {**self.settings, "method": self.method_name}

    def label(self, keys: Iterable[str]) -> str:
        """A short name for it, such as "ER, ring, lr=0.1"."""
        shown = self.shown_settings
        return ", ".join(str(shown[k]) if k in _NAMES else spelt(shown, [k]) for k in keys if k in shown)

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
        """A column, over the runs that are done. If any lacks it there is none, since n would be wrong."""
        values = [row.get(column) for row in self.done.values()]
        return [] if None in values else cast(list[float], values)

    @property
    def lacks_pooled(self) -> bool:
        """Whether its pooled accuracy should lead, but some of its runs are older than that column."""
        return fairness.has_unequal_tasks(self.cell) and not fairness.are_pooled(self.rows.values())

    def marked(self, name: str) -> str:
        """A name for it in a legend or a list, which says if it has an easier problem than the others."""
        return f"{name} ({fairness.TOLD})" if fairness.is_told_unlike_others(self.cell) else name

    @property
    def notes(self) -> list[str]:
        """All that a reader must know beside this cell's mean."""
        counts = [(self.count(status), status) for status in GAPS]
        marks = {
            "reduced": self.reduction,
            fairness.TOLD: fairness.is_told_unlike_others(self.cell),
            "no pooled accuracy": self.lacks_pooled,
        }
        return [f"{n} {status}" for n, status in counts if n] + [mark for mark in marks if marks[mark]]


def cells(plan: Plan, stored: pa.Table) -> list[CellRuns]:
    wanted = {spec.id for spec in plan.specs}
    mask = pa.array([run_id in wanted for run_id in stored["run_id"].to_pylist()], pa.bool_())
    rows = {row["run_id"]: row for row in stored.filter(mask).to_pylist()}
    found: dict[str, CellRuns] = {}
    for spec in plan.specs:
        runs = found.setdefault(spec.cell.id, CellRuns(spec.cell))
        runs.rows[spec.seed] = rows.get(spec.id, {"status": "missing"})
    return list(found.values())


def with_printed_names(cells: Sequence[CellRuns]) -> list[CellRuns]:
    """Methods that would be printed alike keep their own names beside that one."""
    names = {runs.cell.method.name: _printed_name(type(runs.cell.method)) for runs in cells}
    alike = Counter(names.values())
    names = {
        own: name if alike[name] == 1 or name == own else f"{name} ({own})" for own, name in names.items()
    }
    return [replace(runs, printed_name=names[runs.cell.method.name]) for runs in cells]


def _printed_name(part: type[Component]) -> str:
    name = vars(part).get("printed_name", "")
    if not isinstance(name, str):
        raise InputError(f"{part.origin()}: printed_name: that of {part.name} should be text, not {name!r}")
    name = " ".join(name.split()) or part.name
    posing = method.replaces_built_in(part) and name == method.built_in[fold(part.name)].printed_name
    return f"{name} (plug-in)" if posing else name


def leading_score(cells: Sequence[CellRuns]) -> str:
    """The one column by which some cells are compared or drawn together."""
    rows = (row for runs in cells for row in runs.rows.values())
    return fairness.leading_score((runs.cell for runs in cells), rows)


def score_columns(cells: Sequence[CellRuns]) -> list[str]:
    """The accuracies that a table shows. The pooled one comes first, if a row with unequal tasks has it."""
    pooled = any(fairness.has_unequal_tasks(runs.cell) and runs.values(fairness.POOLED) for runs in cells)
    return [fairness.POOLED] * pooled + [fairness.MEAN]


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


def heading(column: str) -> str:
    """Such as "pooled accuracy %"."""
    return f"{column.replace('_', ' ')} %"


def spelt(settings: Mapping[str, Scalar], keys: Iterable[str]) -> str:
    return ", ".join(f"{key}={typed(settings[key])}" for key in keys if key in settings)


def departed(settings: Mapping[str, Scalar], departures: Iterable[str]) -> str:
    """A cell with no features has no such setting, though that may be how it departs."""
    return spelt({"features": None, **settings}, departures)


def mean_and_spread(values: Sequence[float]) -> str:
    """The mean ± the standard deviation over seeds, in percent."""
    if not values:
        return "-"
    spread = f" ± {100 * stdev(values):.1f}" if len(values) > 1 else ""
    return f"{100 * fmean(values):z.1f}{spread}"
