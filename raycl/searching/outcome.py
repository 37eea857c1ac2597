"""What a search found, as numbers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from raycl.component import Scalar
from raycl.report.cells import CellRuns
from raycl.report.scores import leading
from raycl.report.statistics import Paired, paired
from raycl.searching.halving import Halving
from raycl.searching.space import Edge, Range
from raycl.spec import Cell, RunSpec


@dataclass(frozen=True)
class Outcome:
    """The end of one cell's search. If every candidate diverged or failed, it has no winner."""

    settings: Mapping[str, Scalar]  # the cell, as the sweep gives it
    candidates: list[dict[str, Scalar]]  # the searched settings of each, in the order tried
    winner: dict[str, Scalar] | None
    gain: Paired | None  # the winner's test score less the defaults', as a fraction
    ranked_by: str  # the column of the candidates' scores: "accuracy" or "pooled_accuracy"
    tested_by: str | None  # and that of the gain
    edges: dict[str, Edge]  # the settings in which the winner lies on the edge of the space

    @classmethod
    def of(cls, halving: Halving) -> "Outcome":
        winner = gain = metric = None
        if halving.winner:
            winner, both = _searched(halving, halving.best), tested(halving)
            metric = leading(both)
            gain = paired(*map(metric.by_seed, both))
        space = halving.search.space
        return cls(
            settings=halving.search.entry.cell.settings,
            candidates=[_searched(halving, standing.candidate.cell) for standing in halving.standings],
            winner=winner,
            gain=gain,
            ranked_by=halving.ranked_by,
            tested_by=metric.name if metric else None,
            edges={key: edge for key, value in (winner or {}).items() if (edge := space[key].edge(value))},
        )


def tested(halving: Halving) -> list[CellRuns]:
    """The winner and the defaults, on the test set."""
    return [
        CellRuns(cell, {seed: halving.rows[RunSpec(cell, seed).id] for seed in halving.search.fresh_seeds})
        for cell in (halving.best, halving.search.entry.cell)
    ]


def can_widen(halving: Halving, key: str, edge: Edge) -> bool:
    """Whether a setting takes values past an edge of the space."""
    dimension, value = halving.search.space[key], halving.best.settings[key]
    sign = -1 if edge == "lower" else 1
    bound = float(str(value))
    if isinstance(dimension, Range):
        bound = dimension.low if edge == "lower" else dimension.high
    past = int(bound) + sign if isinstance(value, int) else math.nextafter(bound, sign * math.inf)
    owner = next(part for part in halving.best.parts.values() if key in part.settings())
    try:
        owner.parse(key, past)
    except ValueError:
        return False
    return True


def _searched(halving: Halving, cell: Cell) -> dict[str, Scalar]:
    """The searched settings that a cell uses."""
    return {key: cell.settings[key] for key in halving.search.space if key in cell.settings}
