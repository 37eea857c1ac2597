"""A table's scores, with the best of each column in bold."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from raycl.report.cells import CellRuns
from raycl.report.document import Entry
from raycl.report.fairness import is_told_unlike_others
from raycl.report.scores import Metric
from raycl.report.sweep import choice
from raycl.report.sweep.grid import Grid, by_stream


class Scored:
    """`columns` are the cells that stand under each heading. Those of one stream compete."""

    def __init__(
        self, grid: Grid, metrics: Sequence[Metric], columns: Mapping[str, Sequence[CellRuns]]
    ) -> None:
        self._grid, self.metrics = grid, metrics
        self._best = {
            (runs.cell.id, metric.name, heading)
            for heading, column in columns.items()
            for rivals in by_stream(column)
            for metric in metrics
            for runs in _best(rivals, metric)
        }

    def of(self, runs: CellRuns, metric: Metric, heading: str = "") -> Entry:
        entry = metric.entry(runs, self._grid.spread)
        return replace(entry, style="strong") if (runs.cell.id, metric.name, heading) in self._best else entry

    @property
    def legend(self) -> str:
        """A sentence for the caption, after a space."""
        within = " within a stream" * (len(self._grid.streams) > 1)
        return f" The best of a column{within} is bold." * bool(self._best)

    @property
    def notes(self) -> list[str]:
        reasons = dict.fromkeys(filter(None, (_why_not(runs) for runs in self._grid.cells if runs.done)))
        never = [f"Never bold: {'; '.join(reasons)}."] * bool(self._best and reasons)
        return [*choice.notes(self.metrics, self._grid.cells), *never]


def _why_not(runs: CellRuns) -> str:
    """What keeps a cell from being the best, if anything."""
    if runs.cell.method.joint:
        return f"{runs.method_name}, which trains on all tasks at once"
    if is_told_unlike_others(runs.cell):
        return f"{runs.method_name}, which is told the task"
    return "a mean that leaves out diverged runs" * bool(runs.count("diverged"))


def _best(column: Sequence[CellRuns], metric: Metric) -> list[CellRuns]:
    """All that are printed like the best. A cell with no rival is the best of nothing."""
    rivals = [runs for runs in column if not _why_not(runs)]
    means = [(runs, point.mean) for runs in rivals if (point := metric.point(runs))]
    if len(means) < 2 or any(map(metric.is_newer_than, rivals)):
        return []
    best = metric.text(metric.best(mean for _, mean in means))
    return [runs for runs, mean in means if metric.text(mean) == best]
