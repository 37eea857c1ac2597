"""A sweep's table of final scores, and its table of the runs that have none."""

import textwrap
from collections.abc import Sequence

from raycl.grouping import groups
from raycl.record import Row
from raycl.report import footnotes, formatting, text
from raycl.report.cells import GAPS, CellRuns, typed, varying
from raycl.report.document import Entry, Note, Section, Table
from raycl.report.fairness import is_told_the_task
from raycl.report.scores import METRICS, Metric, kept_bytes, network_bytes
from raycl.report.statistics import SPREADS
from raycl.report.sweep import choice
from raycl.report.sweep.best import Scored
from raycl.report.sweep.grid import Grid, with_settings, without


def final_scores(grid: Grid, metrics: Sequence[Metric]) -> Table:
    columns = grid.shown.columns
    entries = Scored(grid, metrics, {"": grid.cells})
    noted = any(runs.notes for runs in grid.cells)

    def row(runs: CellRuns) -> list[Entry]:
        sizes = [_bytes(size(runs)) if runs.done else "–" for size in (kept_bytes, network_bytes)]
        numbers = [
            *(entries.of(runs, metric) for metric in metrics),
            *map(Entry, (str(len(runs.done)), *sizes)),
        ]
        return [*_settings(grid, runs), *numbers, *[Entry(", ".join(runs.notes))] * noted]

    notes = [*entries.notes, *footnotes.of_table(grid.cells, grid.shown)]
    if hidden := without(varying(grid.settings), [*columns, *footnotes.TRAINING_KEYS]):
        notes.append(f"Rows also differ, by their defaults, in: {', '.join(hidden)}.")
    header = [*columns, *(metric.title for metric in metrics), "n", "Kept", "Network", *["Note"] * noted]
    keys = _every_key(grid)
    every = list(dict.fromkeys([*choice.by_default(grid.cells, further=()), *METRICS.values()]))
    ruled = grid.streams if len(grid.streams) < len(grid.cells) else [grid.cells]
    return Table(
        name="results",
        title=choice.title(metrics),
        caption=f"Mean over the n seeds that finished ± {SPREADS[grid.spread]}.{entries.legend} Kept is the "
        "memory and other state that a method carries from task to task, beside its network.",
        align="l" * len(columns) + "r" * (len(metrics) + 3) + "l" * noted,
        header=[list(map(Entry, header))],
        sections=[Section(list(map(row, stream))) for stream in ruled],
        notes=list(map(Note, notes)),
        records=[_record(runs, keys, every, grid.spread) for runs in grid.cells],
    )


def _every_key(grid: Grid) -> list[str]:
    return list(dict.fromkeys([*grid.shown.columns, *(key for cell in grid.settings for key in cell)]))


def _settings(grid: Grid, runs: CellRuns) -> list[Entry]:
    shown = runs.shown_settings
    return [Entry(typed(shown[key]) if key in shown else "–") for key in grid.shown.columns]


def _bytes(count: float) -> str:
    return formatting.size(count) if count >= 1000 else f"{count:.0f} B"


def _record(runs: CellRuns, keys: Sequence[str], metrics: Sequence[Metric], spread: str) -> Row:
    record: Row = {}
    for metric in metrics:
        point = metric.point(runs)
        record[metric.name] = point and point.mean
        record |= {f"{metric.name}_{kind}": point and point.spread(kind) for kind in ("ci95", spread)}
    record |= {
        "n": len(runs.done),
        **{status: runs.count(status) for status in GAPS},
        "kept_bytes": kept_bytes(runs) if runs.done else None,
        "model_bytes": network_bytes(runs) if runs.done else None,
        "reduced": runs.reduction,
        "told_the_task": is_told_the_task(runs.cell),
    }
    return with_settings(runs, keys, record)


def unfinished(grid: Grid) -> Table | None:
    columns, keys = grid.shown.columns, _every_key(grid)
    rows, records = [], []
    for runs in grid.cells:
        lacking = [(seed, row) for seed, row in runs.rows.items() if row["status"] != "done"]
        for alike in groups(lacking, lambda pair: (pair[1]["status"], _cause(pair[1]))):
            status, cause, seeds = alike[0][1]["status"], _cause(alike[0][1]), [seed for seed, _ in alike]
            texts = status, _ranges(seeds), textwrap.fill(cause, 60, max_lines=1, placeholder=" …")
            rows.append([*_settings(grid, runs), *map(Entry, texts)])
            records += [
                with_settings(runs, keys, {"seed": seed, "status": status, "cause": cause}) for seed in seeds
            ]
    if not rows:
        return None
    return Table(
        name="unfinished",
        title="Runs with no score",
        caption="These are in no mean, so a cell that diverged on some seeds looks better than it is. "
        "raycl run does the missing and failed ones.",
        align="l" * (len(columns) + 3),
        header=[list(map(Entry, (*columns, "Status", "Seeds", "Cause")))],
        sections=[Section(rows)],
        notes=list(map(Note, footnotes.in_every_row(grid.shown))),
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
