"""A sweep's runs, set against what a store holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

from raycl.record import Row
from raycl.spec import Cell, RunSpec
from raycl.sweep.expand import Entry, Sweep
from raycl.sweep.settings import stacked


@dataclass(frozen=True)
class Plan:
    specs: list[RunSpec]  # each run once, in the sweep's order
    rows: Mapping[str, Row]
    # Runs whose settings the tuning runs have yet to choose, shown with the defaults in their place.
    waiting: list[RunSpec]

    @classmethod
    def of(cls, sweep: Sweep, rows: Mapping[str, Row]) -> "Plan":
        cells: dict[str, Cell] = {}
        waiting: dict[str, Cell] = {}
        for entry in sweep.entries:
            for _, candidate in entry.candidates:
                cells.setdefault(candidate.id, candidate)
            if cell := chosen(sweep, entry, rows):
                cells.setdefault(cell.id, cell)
            else:
                waiting.setdefault(entry.cell.id, entry.cell)
        specs, later = (
            [RunSpec(c, seed) for c in group.values() for seed in sweep.seeds] for group in (cells, waiting)
        )
        return cls(specs, rows, later)

    def status(self, spec: RunSpec) -> str:
        return self.rows[spec.id]["status"] if spec.id in self.rows else "missing"

    def having(self, *statuses: str) -> list[RunSpec]:
        return [spec for spec in self.specs if self.status(spec) in statuses]

    @property
    def to_run(self) -> list[RunSpec]:
        return self.having("missing", "failed")


def chosen(sweep: Sweep, entry: Entry, rows: Mapping[str, Row]) -> Cell | None:
    """An entry's cell. With `tune`, it takes the candidate with the best mean accuracy, once all have run."""
    if not entry.candidates:
        return entry.cell
    scores = []
    for _, candidate in entry.candidates:
        results = [rows.get(RunSpec(candidate, seed).id) for seed in sweep.seeds]
        finished = [row for row in results if row and row["status"] != "failed"]
        if len(finished) < len(results):
            return None
        diverged = sum(row["status"] == "diverged" for row in finished)
        scores.append((-diverged, fmean(row["accuracy"] or 0 for row in finished)))
    best, _ = entry.candidates[scores.index(max(scores))]
    return sweep.resolver.cell(stacked(entry.given, best), entry.origin)
