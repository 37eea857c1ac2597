"""A sweep's report, put together from its stored runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from raycl.errors import InputError
from raycl.report import footnotes, results, text
from raycl.report.cells import cells, spelt, varying, with_printed_names
from raycl.report.document import Figure, Report, Table
from raycl.report.formatting import plural
from raycl.report.scores import TASK_IL, Metric
from raycl.report.statistics import SPREADS
from raycl.report.sweep import across, choice, differences, figures, tables
from raycl.report.sweep.grid import Grid
from raycl.sweep import Sweep

# Rows that differ in these were computed with different rounding.
_PLATFORM = {"hardware": "hardware", "torch_version": "torch", "raycl_version": "raycl"}


def build(
    sweep: Sweep,
    stored: pa.Table,
    baseline: Mapping[str, str],
    columns: str | None = None,
    spread: str = "ci95",
    scores: str | Sequence[str] | None = None,
) -> Report:
    if spread not in SPREADS:
        raise InputError(f"--spread: {spread!r} is not valid: should be {' or '.join(SPREADS)}")
    plan = results.plan(sweep, stored)
    grid = Grid(sweep, cells(plan, stored), spread)
    caveats = footnotes.caveats(grid.cells)
    lead = [f"{text.tally(grid.cells)}; in {plural(len(grid.cells), 'cell')}."]
    if plan.waiting:
        lead.append(f"{plural(len(plan.waiting), 'more run')} will follow, once tuning has finished.")
    printed = Grid(sweep, with_printed_names(grid.cells), spread)
    chosen = [] if scores is None else choice.named(scores, grid.cells)
    metrics = chosen or choice.by_default(grid.cells)
    items = _items(printed, baseline, metrics)
    # Programs read CSV, so it names methods as the sweep does.
    for item, as_typed in zip(items, _items(grid, baseline, metrics), strict=True):
        item.records = as_typed.records
    if columns is not None:
        by_cell, *others = items
        # Each score takes a column for every value, so there is room for fewer.
        metrics = chosen or choice.by_default(grid.cells, further=[TASK_IL])
        items = [
            replace(across.table(printed, columns, metrics), records=by_cell.records),
            replace(by_cell, name="cells", title="Every cell", records=()),
            *others,
        ]
    for item in items:
        item.caveats = caveats
    return Report(sweep.name, [*lead, *caveats, *_provenance(grid)], items)


def _items(grid: Grid, baseline: Mapping[str, str], metrics: Sequence[Metric]) -> list[Table | Figure]:
    tabled = [tables.final_scores(grid, metrics), tables.unfinished(grid), differences.table(grid, baseline)]
    return [*filter(None, tabled), *figures.of_grid(grid)]


def _provenance(grid: Grid) -> list[str]:
    varied = varying(grid.settings)
    active = (runs.cell.active_settings for runs in grid.cells)
    shared = {key: value for settings in active for key, value in settings.items() if value is not None}
    lines = [f"Equal wherever they apply: {spelt(shared, (key for key in shared if key not in varied))}."]
    rows = [row for runs in grid.cells for row in runs.done.values()]
    used = {name: sorted({row[key] for row in rows} - {None}) for key, name in _PLATFORM.items()}
    if rows:
        lines.append(f"Run with: {'; '.join(f'{name} ' + ', '.join(v) for name, v in used.items() if v)}.")
    return lines
