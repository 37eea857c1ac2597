"""The tests that `eval_every` makes within tasks, as curves against steps."""

import math
from statistics import fmean
from typing import NamedTuple

from raycl.grouping import groups
from raycl.record import Row
from raycl.report.cells import CellRuns
from raycl.report.document import Series
from raycl.report.scores import point_of

END = math.inf  # the place, among a task's tests, of the one at its end


class Test(NamedTuple):
    steps: int
    accuracies: list[float]  # on each task so far


def has_curve(runs: CellRuns) -> bool:
    """A method that trains on all tasks at once has no earlier ones, and one with no steps has no axis."""
    stepped = all((row.get("curve_steps") or [0])[-1] for row in runs.done.values())
    return bool(runs.done) and stepped and not runs.cell.method.joint


def within_tasks(label: str, runs: CellRuns, earlier: bool) -> Series:
    """The mean accuracy on the tasks so far, or on the `earlier` ones alone.

    A seed may decide a task's length. So tests are matched by their place in their task, those that some seed
    lacks are left out, and a point stands at the mean of its tests' steps.
    """
    seeds = list(map(_tests, runs.done.values()))
    points, ends, last = [], [], max(seeds[0])
    for task, place in (key for key in seeds[0] if all(key in tests for tests in seeds)):
        tests = [tests[task, place] for tests in seeds]
        steps, counts = fmean(test.steps for test in tests), [task - earlier]
        if place == END and (task, place) != last:
            ends.append(steps)
            counts += [task] * earlier  # where the next task starts from, so that its first fall shows
        points += [point_of(steps, [fmean(test.accuracies[:n]) for test in tests]) for n in counts if n]
    return Series(runs.marked(label), points, runs.reduction, boundaries=tuple(ends))


def _tests(row: Row) -> dict[tuple[int, float], Test]:
    """By task, from 1, and place."""
    tasks = groups(map(Test, row["curve_steps"], row["curve_accuracies"]), lambda test: len(test.accuracies))
    return {
        (len(test.accuracies), place if place < len(tests) else END): test
        for tests in tasks
        for place, test in enumerate(tests, 1)
    }
