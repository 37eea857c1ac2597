"""The figures of any sweep. A line joins only cells that differ in nothing but the setting on its axis."""

import dataclasses
import math
from collections.abc import Callable, Collection, Sequence
from typing import Literal

from raycl.grouping import groups
from raycl.record import Row
from raycl.report import curves, footnotes, scores, text
from raycl.report.cells import CellRuns
from raycl.report.document import Figure, Heatmap, Note, Panel, Series
from raycl.report.fairness import POOLED, is_told_the_task
from raycl.report.scores import Metric
from raycl.report.statistics import SPREADS
from raycl.report.sweep.grid import Grid, fewest, with_settings, without
from raycl.sweep.settings import SIZE_KEYS

# What can be told apart by eye. The CSV files have everything that is past these.
LINES_A_PANEL = 10
LABELS_A_FIGURE = 20
PANELS_A_FIGURE = 12
FIGURES_A_KIND = 3

Line = Sequence[CellRuns]
# A panel to be: its title, and its lines by their labels.
Facet = tuple[str, dict[str, Line]]

_OLDER = (
    "Tasks are unequal, but some runs are older than the pooled accuracy. "
    "A panel whose stream has any shows accuracy, the mean over tasks."
)
_POOLED = (
    " Where tasks are unequal, the score is the pooled accuracy: the share of all test rows that are right."
)


def of_grid(grid: Grid) -> list[Figure]:
    if not any(runs.done for runs in grid.cells):
        return []
    warnings = footnotes.caveats(grid.cells)
    explained = footnotes.told_the_task(grid.cells)
    if any(len(runs.done) < len(runs.rows) for runs in grid.cells):
        warnings.append(f"{text.tally(grid.cells)}. Only those that are done are drawn.")
    if any(runs.lacks_pooled for runs in grid.cells):
        warnings.append(_OLDER)
    against = [figure for key in grid.numeric_axes() for figure in _against(grid, key)]
    drawn = [*_over_tasks(grid), *_within_tasks(grid), *against, *_bytes(grid), _matrices(grid)]
    return [
        dataclasses.replace(
            figure, warnings=warnings, notes=[*figure.notes, *map(Note, [*warnings, *explained])]
        )
        for figure in drawn
    ]


def _means(grid: Grid) -> str:
    return f"Mean over the seeds that finished, with {SPREADS[grid.spread]}."


def _over_tasks(grid: Grid) -> list[Figure]:
    """Only the last accuracy is stored pooled, so that one stands in a strip after the curve."""

    def panel(title: str, lines: dict[str, Line], pooled: bool) -> Panel:
        series = []
        for name, (runs, *_) in lines.items():
            final = scores.POOLED_ACCURACY.point(runs) if pooled else None
            series.append(scores.over_tasks(name, runs, final.mean if final else None))
        return Panel(title, "Tasks trained", series, "tasks", aside="pooled" * pooled)

    streams = []
    for stream in grid.streams:
        pooled = scores.leading(stream) is scores.POOLED_ACCURACY
        streams.append([panel(*facet, pooled) for facet in _facets(grid, stream, ())])
    caption = f"The mean accuracy on the tasks so far. {_means(grid)}"
    if any(panel.aside for stream in streams for panel in stream):
        caption += (
            " A curve counts unequal tasks alike, so the grey strip holds the final pooled accuracy: "
            "the share of all test rows that are right."
        )
    return _paged(grid, "over-tasks", "Accuracy over tasks", caption, streams)


def _within_tasks(grid: Grid) -> list[Figure]:
    streams = [
        [
            Panel(
                title,
                "Steps",
                [curves.within_tasks(name, runs, earlier) for name, (runs, *_) in lines.items()],
                "steps",
                metric,
            )
            for title, lines in _facets(grid, list(filter(curves.has_curve, stream)), ())
            for metric, earlier in (("earlier_accuracy", True), ("accuracy", False))
        ]
        for stream in grid.streams
    ]
    caption = (
        "The mean accuracy on the earlier tasks, and on all tasks so far, at each test. A dashed line is the "
        f"start of a task, and a dip just after it is the stability gap. {_means(grid)}"
    )
    return _paged(grid, "within-tasks", "Accuracy within tasks", caption, streams, columns=2)


def _against(grid: Grid, key: str) -> list[Figure]:
    def series(name: str, line: Line, metric: Metric) -> Series:
        if _has(line[0], key):
            return scores.against(name, line, scores.setting(key), metric)
        return dataclasses.replace(scores.against(name, line, lambda _: 0, metric), level=True)

    streams = []
    stream_keys = without(grid.stream_keys, [key])
    for stream in groups(grid.cells, lambda runs: runs.label(stream_keys)):
        lines = groups(stream, lambda runs: runs.label(without(grid.keys, [key])))
        # A cell with one value of the setting is in no line. One that has no such setting is a level.
        lines = [[runs for runs in line if _has(runs, key)] or line for line in lines]
        sloped = [line for line in lines if _has(line[0], key) and len(line) > 1]
        with_levels = [line for line in lines if len(line) > 1 or not _has(line[0], key)]
        fitting = with_levels if sloped and len(with_levels) <= LINES_A_PANEL else sloped
        shown = [runs for line in fitting for runs in line]
        metric = scores.leading(stream)
        streams.append(
            [
                Panel(title, key, [series(*line, metric) for line in some.items()], "setting", metric.name)
                for title, some in _facets(grid, shown, [key])
            ]
        )
    dotted = any(line.level for stream in streams for panel in stream for line in panel.series)
    caption = _means(grid) + " A dotted level is a cell that has no value for this setting." * dotted
    return _paged(grid, f"against-{key.replace('_', '-')}", f"Accuracy against {key}", caption, streams)


def _has(runs: CellRuns, key: str) -> bool:
    return runs.settings.get(key) is not None


def _bytes(grid: Grid) -> list[Figure]:
    sizes: dict[str, Callable[[CellRuns], float]] = {
        "Bytes kept between tasks": scores.kept_bytes,
        "Bytes kept, with the network": lambda runs: scores.kept_bytes(runs) + scores.network_bytes(runs),
    }
    streams = [
        [
            Panel(
                title,
                x_label,
                [scores.against(*line, size, metric) for line in lines.items()],
                "bytes",
                metric.name,
            )
            for title, lines in _facets(grid, stream, SIZE_KEYS, most=LABELS_A_FIGURE)
            for x_label, size in sizes.items()
        ]
        for stream, metric in zip(grid.streams, map(scores.leading, grid.streams), strict=True)
    ]
    caption = (
        f"What a method keeps is its memory and other state, such as a teacher or importances. {_means(grid)}"
    )
    return _paged(grid, "bytes", "Accuracy against bytes", caption, streams, columns=2)


def _facets(
    grid: Grid, cells: Sequence[CellRuns], along: Collection[str], most: int = LINES_A_PANEL
) -> list[Facet]:
    """One stream's cells as lines along some settings, in as many panels as it takes to read them."""
    if not cells:
        return []
    keys = without(grid.method_keys, along)
    title = cells[0].label(without(grid.stream_keys, along))
    lines = groups(cells, lambda runs: runs.label(keys))
    return _split(lines, fewest([line[0] for line in lines], keys), title, most)


def _split(lines: Sequence[Line], keys: Sequence[str], title: str, most: int) -> list[Facet]:
    def by(key: str) -> list[list[Line]]:
        return groups(lines, lambda line: line[0].settings.get(key))

    if len(lines) <= most:
        return [(title, {line[0].label(keys) or line[0].method_name: line for line in lines})]
    # By method first, then by whatever makes the fewest panels.
    key = min((key for key in keys if len(by(key)) > 1), key=lambda key: (key != "method", len(by(key))))
    facets: list[Facet] = []
    loners = [some[0] for some in by(key) if len(some) == 1]
    for some in (some for some in by(key) if len(some) > 1):
        own = ", ".join(filter(None, (title, some[0][0].label([key]))))
        facets += _split(some, [other for other in keys if other != key], own, most)
    for start in range(0, len(loners), most):
        facets += _split(loners[start : start + most], keys, title, most)
    return facets


def _paged(
    grid: Grid,
    name: str,
    title: str,
    caption: str,
    streams: Sequence[Sequence[Panel]],
    columns: Literal[2, 3] = 3,
) -> list[Figure]:
    """Panels as figures, with a stream's together where they fit."""

    def fit(panels: Sequence[Panel]) -> bool:
        labels = {series.label for panel in panels for series in panel.series}
        return len(panels) <= PANELS_A_FIGURE * columns // 3 and len(labels) <= LABELS_A_FIGURE

    pages: list[list[Panel]] = []
    everything: list[Panel] = []
    for number, stream in enumerate(streams):
        panels = [
            dataclasses.replace(panel, scale_of=str(number), spread=grid.spread)
            for panel in stream
            if any(series.points for series in panel.series)
        ]
        everything += panels
        for place, panel in enumerate(panels):
            if not pages or not fit([*pages[-1], *([panel] if place else panels)]):
                pages.append([])
            pages[-1].append(panel)
    pages = pages[:FIGURES_A_KIND]
    notes = _left_out(sum(map(len, pages)), len(everything), "panels", name)
    return [
        Figure(
            name=f"{name}-{number}" if number > 1 else name,
            title=f"{title}, {number} of {len(pages)}" if len(pages) > 1 else title,
            caption=caption + _POOLED * any(panel.metric == POOLED for panel in page),
            panels=page,
            columns=2 if len(page) == 4 else columns,
            notes=notes,
            records=scores.panel_records(everything) if number == 1 else (),
        )
        for number, page in enumerate(pages, 1)
    ]


def _left_out(shown: int, count: int, things: str, name: str) -> list[Note]:
    note = f"{shown} of {count:,} {things} are drawn. {name}.csv has them all, and --where selects others."
    return [Note(note)] * (shown < count)


def _matrices(grid: Grid) -> Figure:
    scored = [runs for runs in grid.cells if runs.done]
    matrices = [scores.mean_matrix(runs) for runs in scored]
    # If there are too many, every method gets one before any gets a second.
    alike = groups(range(len(scored)), lambda i: (scored[i].cell.stream, scored[i].cell.method.name))
    turns = sorted((turn, i) for some in alike for turn, i in enumerate(some))
    shown = sorted(i for _, i in turns[:PANELS_A_FIGURE])
    records: list[Row] = []
    for runs, matrix in zip(scored, matrices, strict=True):
        for row in matrix.tolist():
            tested = {f"task_{on}": value for on, value in enumerate(row, 1) if not math.isnan(value)}
            about = {
                "n": len(runs.done),
                "told_the_task": is_told_the_task(runs.cell),
                "after_task": len(tested),
            }
            records.append(with_settings(runs, grid.shown.columns, about | tested))
    return Figure(
        name="matrices",
        title="Accuracy matrices",
        caption="The accuracy on each task after each task: the mean over the seeds that finished.",
        heatmaps=[Heatmap(scored[i].marked(scored[i].label(grid.naming_keys)), matrices[i]) for i in shown],
        columns=3 if len(shown) in (3, 5, 6, 9) else 4,
        notes=_left_out(len(shown), len(scored), "cells", "matrices"),
        records=records,
    )
