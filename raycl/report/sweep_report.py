"""The report of any sweep."""

import textwrap
from collections.abc import Mapping, Sequence

import pyarrow as pa

from raycl.grouping import groups
from raycl.record import Row
from raycl.report import comparisons, formatting, results, sweep_figures, text
from raycl.report.cells import GAPS, CellRuns, cells, spelt, typed, varying
from raycl.report.document import Entry, Note, Report, Section, Table
from raycl.report.grid import Grid, with_settings, without
from raycl.report.scores import ACCURACY, FORGETTING, kept_bytes, network_bytes
from raycl.sweep import Sweep

# Rows that differ in these were computed with different rounding.
_PLATFORM = {"hardware": "hardware", "torch_version": "torch", "raycl_version": "raycl"}


def build(sweep: Sweep, stored: pa.Table, baseline: Mapping[str, str]) -> Report:
    plan = results.plan(sweep, stored)
    grid = Grid(sweep, cells(plan, stored))
    caveats = text.caveats(grid.cells)
    if validated := sum(runs.cell.source.validation for runs in grid.cells):
        which = "Scores" if validated == len(grid.cells) else "The scores of cells with score_on=validation"
        caveats.append(f"{which} are on rows held out of the training data, not on the test set.")
    lead = [f"{text.tally(grid.cells)}; in {formatting.plural(len(grid.cells), 'cell')}."]
    if plan.waiting:
        lead.append(
            f"{formatting.plural(len(plan.waiting), 'more run')} will follow, once tuning has finished."
        )
    notes = list(map(Note, [*text.unequal_training(grid.cells, grid.keys), *caveats]))
    tables = [_summary(grid, notes), _gaps(grid), comparisons.table(grid, baseline, notes)]
    figures = sweep_figures.figures(grid, caveats)
    return Report(sweep.name, [*lead, *caveats, *_provenance(grid)], [*filter(None, tables), *figures])


def _provenance(grid: Grid) -> list[str]:
    varied = varying(grid.settings)
    shared = {
        key: value for settings in grid.settings for key, value in settings.items() if value is not None
    }
    lines = [f"Equal wherever they apply: {spelt(shared, (key for key in shared if key not in varied))}."]
    rows = [row for runs in grid.cells for row in runs.done.values()]
    used = {name: sorted({row[key] for row in rows} - {None}) for key, name in _PLATFORM.items()}
    if rows:
        lines.append(f"Run with: {'; '.join(f'{name} ' + ', '.join(v) for name, v in used.items() if v)}.")
    return lines


def _summary(grid: Grid, notes: Sequence[Note]) -> Table:
    noted = any(runs.notes for runs in grid.cells)

    def row(runs: CellRuns) -> list[Entry]:
        sizes = [_bytes(size(runs)) if runs.done else "–" for size in (kept_bytes, network_bytes)]
        numbers = [ACCURACY.entry(runs), FORGETTING.entry(runs), *map(Entry, (str(len(runs.done)), *sizes))]
        return [*_settings(grid, runs), *numbers, *[Entry(", ".join(runs.notes))] * noted]

    varied = varying(grid.settings)
    if hidden := without(varied, [*grid.keys, *text.TRAINING_KEYS]):
        notes = [*notes, Note(f"Rows also differ, by their defaults, in: {', '.join(hidden)}.")]
    shared = spelt(
        grid.settings[0], (key for key in ("stream", "dataset", "features", "tasks") if key not in varied)
    )
    header = [*grid.keys, ACCURACY.title, FORGETTING.title, "n", "Kept", "Network", *["Note"] * noted]
    keys = list(dict.fromkeys([*grid.keys, *(key for settings in grid.settings for key in settings)]))
    ruled = grid.streams if len(grid.streams) < len(grid.cells) else [grid.cells]
    return Table(
        name="results",
        title="Final accuracy and forgetting",
        caption="Mean over the n seeds that finished ± its 95% t interval. Kept is the memory and other "
        "state that a method carries from task to task, beside its network.",
        align="l" * len(grid.keys) + "r" * 5 + "l" * noted,
        header=[list(map(Entry, header))],
        sections=[Section(list(map(row, stream))) for stream in ruled],
        notes=[*[Note(f"In every row: {shared}.")] * bool(shared), *notes],
        records=[_record(runs, keys) for runs in grid.cells],
    )


def _settings(grid: Grid, runs: CellRuns) -> list[Entry]:
    return [Entry(typed(runs.settings[key]) if key in runs.settings else "–") for key in grid.keys]


def _bytes(count: float) -> str:
    return formatting.size(count) if count >= 1000 else f"{count:.0f} B"


def _record(runs: CellRuns, keys: Sequence[str]) -> Row:
    record: Row = {}
    for metric in (ACCURACY, FORGETTING):
        point = metric.point(runs)
        record |= {metric.name: point and point.mean, f"{metric.name}_ci95": point and point.half_width}
    record |= {
        "n": len(runs.done),
        **{status: runs.count(status) for status in GAPS},
        "kept_bytes": kept_bytes(runs) if runs.done else None,
        "model_bytes": network_bytes(runs) if runs.done else None,
        "reduced": runs.reduction,
    }
    return with_settings(runs, keys, record)


def _gaps(grid: Grid) -> Table | None:
    rows, records = [], []
    for runs in grid.cells:
        lacking = [(seed, row) for seed, row in runs.rows.items() if row["status"] != "done"]
        for alike in groups(lacking, lambda pair: (pair[1]["status"], _cause(pair[1]))):
            status, cause, seeds = alike[0][1]["status"], _cause(alike[0][1]), [seed for seed, _ in alike]
            texts = status, _ranges(seeds), textwrap.fill(cause, 60, max_lines=1, placeholder=" …")
            rows.append([*_settings(grid, runs), *map(Entry, texts)])
            records += [
                with_settings(runs, grid.keys, {"seed": seed, "status": status, "cause": cause})
                for seed in seeds
            ]
    if not rows:
        return None
    return Table(
        name="unfinished",
        title="Runs with no score",
        caption="These are in no mean, so a cell that diverged on some seeds looks better than it is. "
        "raycl run does the missing and failed ones.",
        align="l" * (len(grid.keys) + 3),
        header=[list(map(Entry, (*grid.keys, "Status", "Seeds", "Cause")))],
        sections=[Section(rows)],
        records=records,
    )


def _cause(row: Row) -> str:
    if row["status"] == "diverged":
        return f"in task {len(row['accuracy_matrix'] or ()) + 1}"
    return text.cause(row.get("error"))


def _ranges(seeds: Sequence[int]) -> str:
    """Such as "0–2, 7"."""
    stretches = groups(enumerate(sorted(seeds)), lambda pair: pair[1] - pair[0])
    return ", ".join(f"{run[0][1]}–{run[-1][1]}" if len(run) > 1 else str(run[0][1]) for run in stretches)
