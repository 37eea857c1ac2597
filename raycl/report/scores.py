"""A cell's runs as the numbers that tables and figures show."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter, methodcaller
from statistics import fmean
from typing import cast

import numpy as np

from raycl.record import Row
from raycl.report.cells import CellRuns, leading_score
from raycl.report.document import Entry, Panel, Point, Series
from raycl.report.statistics import band, deviation, interval


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    of: Callable[[Row], float | None]
    scale: int = 100
    digits: int = 1
    best: Callable[[Iterable[float]], float] = max
    meaning: str = ""  # for a table's notes
    needs: str = ""  # for an error, after its name

    def by_seed(self, runs: CellRuns) -> dict[int, float]:
        """Nothing if any run that is done lacks it, since a table's n counts them all."""
        values = {seed: value for seed, row in runs.done.items() if (value := self.of(row)) is not None}
        return values if len(values) == len(runs.done) else {}

    def is_newer_than(self, runs: CellRuns) -> bool:
        """Whether some of a cell's runs were stored before there was such a column."""
        # `class_accuracy` came with these, and is the one of them that no later run lacks.
        older = any(row.get("class_accuracy") is None for row in runs.done.values())
        return self in FURTHER and older and not self.by_seed(runs)

    def point(self, runs: CellRuns, x: float = 0) -> Point | None:
        values = list(self.by_seed(runs).values())
        return point_of(x, values) if values else None

    def text(self, value: float | None, sign: str = "") -> str:
        return "" if value is None else f"{self.scale * value:{sign}z.{self.digits}f}".replace("-", "−")

    def entry(self, runs: CellRuns, spread: str = "ci95") -> Entry:
        point = self.point(runs)
        return Entry(self.text(point.mean), self.text(point.spread(spread))) if point else Entry("–")


ACCURACY = Metric("accuracy", "Accuracy %", itemgetter("accuracy"))
POOLED_ACCURACY = Metric("pooled_accuracy", "Pooled accuracy %", methodcaller("get", "pooled_accuracy"))
FORGETTING_PERCENT = Metric("forgetting", "Forgetting %", itemgetter("forgetting"), best=min)
# As a fraction, for tables that stand beside a paper's that has it so.
FORGETTING = replace(FORGETTING_PERCENT, title="Forgetting", scale=1, digits=3)


def _further(name: str, title: str, meaning: str, needs: str) -> Metric:
    of = methodcaller("get", name)
    return Metric(name, f"{title} %", of, meaning=f"{title} is {meaning}.", needs=f", which needs {needs}")


TASK_IL = _further(
    "task_il_accuracy",
    "Task-IL",
    "the accuracy of the same model when it is told each row's task",
    "tasks that differ in their classes",
)
INCREMENTAL = _further(
    "incremental_accuracy",
    "Incremental",
    "the mean, over the tasks' ends, of the accuracy on all test rows so far",
    "tasks trained in turn",
)
ANYTIME = _further(
    "anytime_accuracy",
    "Anytime",
    "the mean, over all tests, of the accuracy on the tasks so far",
    "eval_every",
)
WORST_CASE = _further(
    "worst_case_accuracy",
    "Worst case",
    "the mean of the last task's final accuracy and of each other task's lowest since it ended",
    "eval_every",
)
FURTHER = (TASK_IL, INCREMENTAL, ANYTIME, WORST_CASE)
METRICS = {metric.name: metric for metric in (ACCURACY, POOLED_ACCURACY, FORGETTING_PERCENT, *FURTHER)}


def point_of(x: float, values: Sequence[float]) -> Point:
    return Point(x, *interval(values), len(values), deviation(values))


def leading(cells: Sequence[CellRuns]) -> Metric:
    """The accuracy by which some cells are compared or drawn together."""
    return METRICS[leading_score(cells)]


def final_accuracy(task: int, name: str, title: str) -> Metric:
    """The accuracy on one task, once all are trained."""
    return Metric(name, title, lambda row: next(iter(row["accuracy_matrix"][-1][task:]), None))


def setting(key: str) -> Callable[[CellRuns], float]:
    """A numeric setting, as the x of `against`."""
    return lambda runs: cast(float, runs.settings[key])


def kept_bytes(runs: CellRuns) -> float:
    """What a method keeps between tasks beside its network: its memory, and state such as a teacher."""
    return fmean((row["memory_bytes"] or 0) + (row["state_bytes"] or 0) for row in runs.done.values())


def network_bytes(runs: CellRuns) -> float:
    return fmean(row["model_bytes"] or 0 for row in runs.done.values())


def mean_matrix(runs: CellRuns) -> np.ndarray:
    """(after task, on task), with NaN for tasks yet to come. A method that trains all at once has one row."""
    matrices = [row["accuracy_matrix"] for row in runs.done.values()]
    mean = np.full((len(matrices[0]), len(matrices[0][-1])), np.nan)
    for after, rows in enumerate(zip(*matrices, strict=True)):
        mean[after, : len(rows[0])] = np.mean(rows, 0)
    return mean


def over_tasks(label: str, runs: CellRuns, aside: float | None = None) -> Series:
    """The mean accuracy on the tasks so far, after each task."""
    series = functools.partial(Series, runs.marked(label), reduction=runs.reduction, aside=aside)
    matrices = [row["accuracy_matrix"] for row in runs.done.values()]
    if not matrices:
        return series([])
    means, widths = band(curves := [list(map(fmean, matrix)) for matrix in matrices])
    points = [
        Point(len(row), float(means[k]), None if widths is None else float(widths[k]), len(at), deviation(at))
        for k, (row, at) in enumerate(zip(matrices[0], zip(*curves, strict=True), strict=True))
    ]
    return series(points, level=len(points) < points[-1].x)


def against(
    label: str, cells: Sequence[CellRuns], x: Callable[[CellRuns], float], metric: Metric = ACCURACY
) -> Series:
    """A line with a point a cell."""
    points = filter(None, (metric.point(runs, x(runs)) for runs in cells if runs.done))
    reductions = dict.fromkeys(runs.reduction for runs in cells if runs.reduction)
    return Series(cells[0].marked(label), sorted(points, key=itemgetter(0)), "; ".join(reductions))


def panel_records(panels: Sequence[Panel]) -> list[Row]:
    return [
        {
            "panel": panel.title,
            "series": series.label,
            "x_axis": panel.x_label,
            "x": None if series.level and panel.x_kind != "tasks" else point.x,
            "metric": panel.metric,
            "mean": point.mean,
            **{kind: point.spread(kind) for kind in ("ci95", panel.spread)},
            "n": point.n,
            "reduced": series.reduction,
            **({panel.aside: series.aside if point is series.points[-1] else None} if panel.aside else {}),
        }
        for panel in panels
        for series in panel.series
        for point in series.points
    ]
